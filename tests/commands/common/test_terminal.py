"""What only a terminal gets: bars, colour, fitted names and progress."""

import contextlib
import re
import sys
import threading

import pytest

from costwire._cli import terminal as terminal_module
from costwire._cli.main import main
from costwire._cli.table import _width
from support.reference import EXAMPLE
from support.traces import CPU, HOSTILE, op, step

pty = pytest.importorskip("pty", reason="needs pseudo-terminals")

COLOUR = re.compile(r"\x1b\[\d+m")
LONG = f"start/{'layer/' * 30}end"
TRACE = step({CPU: [op(LONG, 0, 75, "MatMul"), op("加" * 90, 75, 25, "Add")]})


@pytest.fixture
def on_terminal(monkeypatch):
    def run(*arguments, stream="stdout", encoding="utf-8", **environment):
        for name, value in {
            "COLUMNS": "80",
            "NO_COLOR": "",
            "TERM": "xterm",
            **environment,
        }.items():
            monkeypatch.setenv(name, value)
        leader, follower = pty.openpty()
        seen = []

        def read():
            with open(leader, "rb", buffering=0) as screen, contextlib.suppress(OSError):
                seen.extend(iter(lambda: screen.read(4096), b""))

        reader = threading.Thread(target=read)
        reader.start()
        with open(follower, "w", encoding=encoding) as terminal, monkeypatch.context() as patch:
            patch.setattr(sys, stream, terminal)
            assert main(list(map(str, arguments))) == 0
        reader.join()
        return b"".join(seen).decode(encoding).replace("\r\n", "\n")

    return run


def test_bars_and_colour(on_terminal, run, save):
    path = save(TRACE)
    coloured = on_terminal("ops", path, COLUMNS="100")
    assert "75.0%  \x1b[36m███████▌\x1b[0m" in coloured
    for setting in ({"NO_COLOR": "1"}, {"TERM": "dumb"}):
        assert on_terminal("ops", path, COLUMNS="100", **setting) == COLOUR.sub("", coloured)
    assert "75.0%  ######## " in on_terminal(
        "ops", path, encoding="ascii", NO_COLOR="1", COLUMNS="100"
    )
    piped = run("ops", path)[1]
    assert (LONG in piped, "█" in piped, "\x1b" in piped) == (True, False, False)
    assert on_terminal("ops", path, "--format", "csv") == run("ops", path, "--format", "csv")[1]


@pytest.mark.parametrize("width", [50, 80, 120])
def test_names_lose_their_middle(on_terminal, save, width):
    lines = on_terminal("ops", save(TRACE), COLUMNS=str(width), NO_COLOR="1").splitlines()
    assert max(map(_width, lines)) == width
    assert re.search(r"MatMul  start/\S*…\S*/end$", lines[-2])
    assert re.search(r"加+…加+$", lines[-1])


@pytest.mark.parametrize("command", ["summary", "ops", "memory", "path", "costs"])
def test_tables_fit_eighty_columns(on_terminal, command):
    lines = on_terminal(command, EXAMPLE, NO_COLOR="1").splitlines()
    assert max(_width(line) for line in lines if not line.startswith(("note:", "next:"))) <= 80


def test_minor_columns_give_way_to_names(on_terminal):
    def header(width):
        out = on_terminal("costs", EXAMPLE, COLUMNS=str(width), NO_COLOR="1")
        return out.split("the cost model\n")[1].split("\n")[0].split()

    assert header(60) == ["measured", "cost", "type", "op"]
    assert header(120) == ["measured", "cost", "output", "temp", "persistent", "type", "op"]


def test_names_stay_text(on_terminal, save):
    out = on_terminal(
        save(step({name: [op(f"\x1b[31m{name}", 0, 1)] for name in HOSTILE})), COLUMNS="200"
    )
    assert ("\x1b[31m" in out, "\\x1b[31m" in out) == (False, True)
    assert all(line.isprintable() for line in COLOUR.sub("", out).split("\n"))


def test_progress_comes_late_and_is_wiped(on_terminal, run, monkeypatch):
    monkeypatch.setattr(terminal_module, "_QUIET_SECONDS", 3600)
    assert on_terminal("ops", EXAMPLE, stream="stderr") == ""

    monkeypatch.setattr(terminal_module, "_QUIET_SECONDS", 0)
    assert run("ops", EXAMPLE)[2] == ""
    real_show, shown = terminal_module._show, []

    class AfterTheWork:
        """Lets one line through when the work is done, so that no timing matters."""

        def __init__(self, done):
            self.done = done

        def wait(self, seconds):
            self.done.wait()
            shown.append(seconds)
            return len(shown) > 1

    monkeypatch.setattr(
        terminal_module, "_show", lambda meter, done: real_show(meter, AfterTheWork(done))
    )
    assert re.fullmatch(
        r"\rcostwire: \d+ s, 7\d records read\r +\r", on_terminal("ops", EXAMPLE, stream="stderr")
    )

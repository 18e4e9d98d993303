"""The command as a whole process in a script: descriptors, signals and limits."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from support.reference import EXAMPLE
from support.traces import event_file, run_of, tagged

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc and /dev")

COSTWIRE = [sys.executable, "-m", "costwire"]
SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"]


def shell(script, folder):
    program = f'costwire() {{ "$0" -m costwire "$@"; }}; F="$1"; {script}'
    command = ["sh", "-c", program, sys.executable, EXAMPLE]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def started(arguments, ignoring=None, **options):
    def set_signals():  # the tests themselves may run with some ignored
        for name in SIGNALS:
            handler = signal.SIG_IGN if name == ignoring else signal.SIG_DFL
            signal.signal(getattr(signal, name), handler)

    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*COSTWIRE, *arguments], preexec_fn=set_signals, **pipes, **options)


@pytest.mark.parametrize(
    "command",
    [
        'convert "$F" --to text -o /dev/stdout >> log',
        'report "$F" -o /dev/fd/1 >> log',
        'convert "$F" --to trace -o /dev/stderr 2>> log',
        'convert "$F" --to json -o /proc/self/fd/5 5>> log',
        'convert "$F" --to text -o link >> log',
    ],
)
def test_a_descriptor_is_appended_to(tmp_path, command):
    (tmp_path / "link").symlink_to("/dev/stdout")
    result = shell(f"echo first > log; costwire {command} && echo last >> log", tmp_path)
    log = (tmp_path / "log").read_text(encoding="utf-8")
    assert (result.returncode, log[:6], log[-5:], len(log) > 10_000) == (
        0,
        "first\n",
        "last\n",
        True,
    )


@pytest.mark.parametrize("command", [["report"], ["convert", "--to", "trace"]])
@pytest.mark.parametrize(
    ("out", "reason"),
    [("no/out", "its folder does not exist"), ("new/", "is a folder"), (".", "is a folder")],
)
def test_a_bad_output_is_refused_before_the_input_is_read(run, tmp_path, command, out, reason):
    status, _, err = run(*command, tmp_path / "missing", "-o", f"{tmp_path}/{out}")
    assert (status, reason in err, list(tmp_path.iterdir())) == (2, True, [])


def converting(tmp_path, ignoring=None):
    """A process that has begun to write, and waits for more input."""
    process = started(["convert", "-", "--to", "json", "-o", tmp_path / "out"], ignoring)
    process.stdin.write(event_file(*(tagged(step, run_of(5, 200)) for step in range(100))))
    process.stdin.flush()
    wait_until(lambda: list(tmp_path.iterdir()))
    return process


@pytest.mark.parametrize("name", SIGNALS)
def test_a_signal_ends_the_process_and_leaves_nothing(tmp_path, name):
    with converting(tmp_path) as process:
        process.send_signal(getattr(signal, name))
        assert (process.wait(60), process.stderr.read()) == (-getattr(signal, name), b"")
    assert list(tmp_path.iterdir()) == []


def test_nohup_is_respected(tmp_path):
    with converting(tmp_path, ignoring="SIGHUP") as process:
        process.send_signal(signal.SIGHUP)
        process.communicate(timeout=60)
    assert (process.returncode, os.listdir(tmp_path)) == (0, ["out"])


def processes_in(session):
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, _, own_session, *_ = path.read_text().rpartition(")")[2].split()
            found += [path] if int(own_session) == session and state != "Z" else []
    return found


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_no_worker_outlives_the_command(name):
    with started(["ops", "-", EXAMPLE, "--jobs", "2"], start_new_session=True) as process:
        wait_until(lambda: len(processes_in(process.pid)) >= 3)  # the command and two workers
        process.send_signal(getattr(signal, name))
        assert process.wait(60) == -getattr(signal, name)
        wait_until(lambda: not processes_in(process.pid))


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_worker_never_runs_the_commands_signal_handler(name):
    """The handler would print a traceback. The signal comes as early as one can."""
    program = f"""
import os, signal, sys
from costwire._cli.main import program
signal.signal(signal.{name}, signal.SIG_DFL)
os.register_at_fork(after_in_child=lambda: signal.raise_signal(signal.{name}))
sys.exit(program())
"""
    command = [sys.executable, "-c", program, "ops", EXAMPLE, EXAMPLE, "--jobs", "2"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "--jobs" in result.stderr


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
def test_notes_and_errors_never_reach_the_output(tmp_path, redirection):
    usual = shell('costwire costs "$F" --format csv', tmp_path)
    result = shell(f'costwire costs "$F" --format csv {redirection}', tmp_path)
    assert (result.returncode, result.stdout, "note:" in usual.stderr) == (0, usual.stdout, True)
    for wrong in ("missing", '"$F" --format x'):
        failed = shell(f"costwire ops {wrong} {redirection}", tmp_path)
        assert (failed.returncode, failed.stdout) == (2, "")


@pytest.mark.parametrize("threads", [0, 1, 9])
def test_jobs_without_enough_threads(threads):
    program = f"""
import sys, threading
from costwire._cli.main import program
start, left = threading.Thread.start, iter(range({threads}))
def start_if_any_is_left(thread):
    if next(left, None) is None:
        raise RuntimeError("can't start new thread")
    start(thread)
threading.Thread.start = start_if_any_is_left
sys.exit(program())
"""
    arguments = ["ops", EXAMPLE, EXAMPLE, "--jobs", "2", "--format", "json"]
    command = [sys.executable, "-c", program, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    if threads == 9:
        assert (result.returncode, json.loads(result.stdout)["steps"]) == (0, 2)
    else:
        assert (result.returncode, result.stderr.count("\n")) == (2, 1)
        assert "leave out --jobs" in result.stderr

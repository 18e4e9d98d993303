"""Reading AFTER elsewhere while BEFORE is read here changes no answer."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import costwire as cw
from costwire import analysis
from costwire._cli import jobs
from support.profiles import host, profile, span
from support.reference import DATA, EXAMPLE, ROOT

BEFORE, AFTER = (
    DATA / f"causes/jax_{name}.xplane.pb.gz" for name in ("plain", "stall_and_recompile")
)


class CountingPool(ThreadPoolExecutor):
    tasks = 0

    def submit(self, *arguments):
        self.tasks += 1
        return super().submit(*arguments)


def unmarked(**calls):
    """Each function is called so many times, one function after the other."""
    names = [name for name, count in calls.items() for _ in range(count)]
    events = [span(f"PjitFunction({name})", 100 * n, 90) for n, name in enumerate(names)]
    ops = [
        span("dot", 100 * n + 5, 80, hlo_op="dot", hlo_module=f"jit_{name}")
        for n, name in enumerate(names)
    ]
    return cw.encode(profile(host(*events, pool=ops)))


@pytest.mark.parametrize(
    ("before", "after", "tasks"),
    [
        (BEFORE, AFTER, 1),
        (unmarked(f=9, g=4), unmarked(f=9, g=5), 1),
        (unmarked(f=9, g=4), unmarked(f=4, g=9), 2),  # by itself, AFTER would go by `g`
    ],
    ids=["marked", "same function", "other function"],
)
def test_an_executor_reads_after_as_one_task(before, after, tasks):
    with CountingPool(1) as pool:
        assert analysis.diff(before, after, executor=pool) == analysis.diff(before, after)
    assert pool.tasks == tasks


def test_an_error_is_that_of_its_side():
    with ThreadPoolExecutor(1) as pool:
        for sides, start in ((b"Hello", b"world"), "before: "), ((BEFORE, b"world"), "after: "):
            with pytest.raises(cw.Error, match=f"^{start}"):
                analysis.diff(*sides, executor=pool)


def test_only_large_files_get_a_helper(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    (tmp_path / "logs").mkdir()
    (large := tmp_path / "logs/large").write_bytes(bytes(3 << 20))
    large, folder = str(large), str(tmp_path)
    assert jobs.are_worth_a_helper([[large], [folder]])
    for sides in [[large]], [[large], [str(EXAMPLE)]], [[large], [large, "-"]]:
        assert not jobs.are_worth_a_helper(sides)


WITH_A_HELPER = """
import os, sys
from costwire._cli import jobs, main
jobs.are_worth_a_helper = lambda sides: True
def refuse(*_): raise OSError("no processes here")
trouble = sys.argv.pop(1)
if trouble == "no processes":
    os.fork = refuse
    import multiprocessing.util
    multiprocessing.util.spawnv_passfds = refuse
if trouble == "no module":
    sys.modules["multiprocessing"] = None
if trouble == "killed":
    from costwire._collect import collect
    parent, usual = os.getpid(), collect._finish
    collect._finish = lambda *a: usual(*a) if os.getpid() == parent else os._exit(1)
sys.exit(main.main())
"""


@pytest.mark.parametrize("trouble", ["none", "no processes", "no module", "killed"])
def test_the_command_answers_whatever_becomes_of_its_helper(run, trouble):
    words = ["diff", str(BEFORE), str(AFTER), "--fail-above", "20%"]
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "src")}
    command = [sys.executable, "-c", WITH_A_HELPER, trouble, *words]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == run(*words, "--jobs=1")

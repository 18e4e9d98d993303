import gc
import json
import sys

import pytest
from hypothesis import HealthCheck, settings

import costwire as cw
from costwire._cli.main import main
from support.reference import installed, program
from support.strategies import QUICK_EXAMPLES

_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=QUICK_EXAMPLES, **_COMMON)
settings.register_profile("thorough", derandomize=False, max_examples=500, **_COMMON)
settings.load_profile("quick")


def pytest_collection_finish():
    """Searching the tests' own objects for cycles, at the usual rate, takes a tenth of a run."""
    if sys.implementation.name == "cpython":
        # Not `gc.freeze`: it hides objects from hypothesis, which then warns.
        gc.set_threshold(100_000)


@pytest.fixture
def run(capsys):
    """Run the command line in this process: (status, standard output, standard error)."""

    def run_command(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as exit_:
            status = exit_.code
        return (status, *capsys.readouterr())

    return run_command


@pytest.fixture
def save(tmp_path):
    def save_file(content):
        path = tmp_path / "trace"
        path.write_bytes(content if isinstance(content, bytes) else cw.encode(content))
        return path

    return save_file


@pytest.fixture
def ops(run, save):
    """The JSON of `costwire ops` for a message or for bytes."""

    def ops_json(content, *options):
        status, out, err = run("ops", save(content), "--format", "json", *options)
        assert (status, err) == (0, "")
        return json.loads(out)

    return ops_json


@pytest.fixture(scope="module")
def browser():
    installed("playwright")
    chromium = program("chromium", "chromium-browser", "google-chrome")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)

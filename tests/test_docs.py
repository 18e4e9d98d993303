"""The examples in the README and the manual do what they say."""

import re
import shlex
import subprocess
import sys

import pytest
from reference import ROOT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


@pytest.mark.parametrize(
    "page", ["README.md", "docs/commands.md", "docs/codec.md", "docs/formats.md"]
)
def test_python_examples(page):
    program = "\n".join(blocks(page, "python"))
    assert "assert" in program
    subprocess.run([sys.executable, "-"], input=program.encode(), cwd=ROOT, check=True)


def test_readme_output(run, monkeypatch):
    monkeypatch.chdir(ROOT)
    command = blocks("README.md", "sh")[0].splitlines()[0].partition("&& costwire ")[2]
    assert run(*shlex.split(command)) == (0, blocks("README.md", "text")[0], "")


def test_raw_output(run, save):
    path = save((ROOT / "examples/mlp.runmeta.pb").read_bytes()[:61])
    assert run("dump", path, "--raw")[1] == blocks("docs/formats.md", "text")[0]

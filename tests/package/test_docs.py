"""The examples in the README and the manual do what they say."""

import re
import shlex
import subprocess
import sys
from importlib.util import find_spec

import pytest

import costwire as cw
from support.reference import DATA, ROOT, installed, program

_WITH_EXAMPLES = ["commands", "codec", "formats", "fuzzing", "limits", "many-files", "messages"]
_WITH_EXAMPLES += ["porting"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in _WITH_EXAMPLES)])
def test_python_examples(page):
    run_examples(block for block in blocks(page, "python") if "from tensorflow" not in block)


def test_porting_with_tensorflow():
    if not find_spec("tensorflow"):  # CI gives it an environment of its own
        pytest.skip("needs tensorflow to be installed")
    run_examples(blocks("docs/porting.md", "python"))


def run_examples(examples):
    source = "\n".join(examples)
    assert "assert" in source
    subprocess.run([sys.executable, "-"], input=source.encode(), cwd=ROOT, check=True)


TYPED_USE = """
import costwire as cw
from costwire.protos import NodeExecStats, RunMetadata
from costwire.readers import Loaded, Record, iter_load

run: RunMetadata = cw.load("a", RunMetadata).message
runs: list[RunMetadata] = [record.message for record in iter_load("a", RunMetadata)]
run = cw.transform(run, NodeExecStats, lambda node: node if node.thread_id else None)
run = cw.from_dict(RunMetadata, cw.to_dict(cw.update(run, "cost_graph", None)))
untyped: Loaded = cw.load("a", RunMetadata)
records: tuple[Record, ...] = cw.load("a", "RunMetadata").records
# Under --strict, an "ignore" that is not needed is an error, so these must be found wrong.
node: NodeExecStats = cw.load("a", RunMetadata).message  # type: ignore[assignment]
run = cw.load("a").message  # type: ignore[assignment]
node = cw.replace(node, node_name="a")
cw.replace(node, node_nmae="a")  # type: ignore[call-arg]
cw.replace(node, node_name=1)  # type: ignore[arg-type]
"""


def test_examples_pass_the_type_checker(tmp_path):
    installed("mypy")
    (tmp_path / "typed_use.py").write_text(TYPED_USE)
    for page in ["README.md", *(f"docs/{name}.md" for name in _WITH_EXAMPLES)]:
        module = re.sub(r"\W", "_", page)
        (tmp_path / f"{module}.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    options = ["--strict", "--ignore-missing-imports", "--cache-dir", tmp_path / ".cache"]
    command = [sys.executable, "-m", "mypy", *options, *tmp_path.glob("*.py")]
    result = subprocess.run(command, cwd=ROOT / "src", capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_the_tables_of_fields_are_complete():
    _, *sections = (ROOT / "docs/messages.md").read_text(encoding="utf-8").split("\n## `")
    assert len(sections) == 4
    for section in sections:
        fields = cw.fields(cw.protos.by_name(section.partition("`")[0]))
        rows = re.findall(r"^\| `(\w+)` \| (\d+) ", section, re.M)
        assert rows == [(field.name, str(field.number)) for field in fields]


def test_links_between_pages():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        links = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
        for file, anchor in links:
            target = page.parent / (file or page.name)
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
                anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
                assert anchor in anchors, (page.name, anchor)


def test_the_first_command_of_the_readme(run, monkeypatch):
    monkeypatch.chdir(ROOT)
    command = blocks("README.md", "sh")[0].splitlines()[0].partition("&& costwire ")[2]
    summary = (DATA / "mlp.summary.txt").read_text(encoding="utf-8")
    assert run(*shlex.split(command, comments=True)) == (0, summary, "")


_WITH_COMMANDS = [
    "README.md",
    *(f"docs/{name}.md" for name in ["commands", "why", "ops", "events", "memory", "path"]),
    *(f"docs/{name}.md" for name in ["diff", "costs", "formats", "exports", "sharing"]),
    "docs/calls.md",
    "docs/programs.md",
    "docs/vendoring.md",
]
# A command follows "$ ", and goes on in the next line after a backslash.
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.M)


@pytest.mark.parametrize("page", _WITH_COMMANDS)
def test_console_examples(page, tmp_path):
    """A `console` block shows exactly what its commands print, standard error included."""
    examples = blocks(page, "console")
    assert examples, "the page has no example of a command"
    for folder in ("examples", "tests"):  # so that the files that an example writes go elsewhere
        (tmp_path / folder).symlink_to(ROOT / folder)
    for example in examples:
        commands = _COMMAND.findall(example)
        assert example == "".join(f"$ {each}\n{shell_output(each, tmp_path)}" for each in commands)


def shell_output(command, folder):
    if command.startswith("go "):
        program("go")
    costwire = f'costwire() {{ {shlex.quote(sys.executable)} -u -m costwire "$@"; }}'
    script = f"{costwire}\nexec 2>&1\n{command}"
    result = subprocess.run([program("sh"), "-c", script], cwd=folder, stdout=subprocess.PIPE)
    return result.stdout.decode()

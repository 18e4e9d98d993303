"""The examples in the documentation do what they say, and the manual is whole and short."""

import re
import shlex
import subprocess
import sys
from importlib.util import find_spec

import pytest

import costwire as cw
from costwire._cli.main import _COMMANDS
from support.reference import DATA, ROOT, installed, program


def pages_matching(pattern):
    return sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob(pattern))


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.S)


MANUAL = pages_matching("docs/*.md")
PAGES = ["README.md", "CHANGELOG.md", *MANUAL, *pages_matching("docs/method/*.md")]
# The other Python examples are recipes that need a framework, or the reader's own files.
_WITH_EXAMPLES = [page for page in PAGES if "assert" in "".join(blocks(page, "python"))]


@pytest.mark.parametrize("page", _WITH_EXAMPLES)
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
    for page in _WITH_EXAMPLES:
        module = re.sub(r"\W", "_", page)
        (tmp_path / f"{module}.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    options = ["--strict", "--ignore-missing-imports", "--cache-dir", tmp_path / ".cache"]
    command = [sys.executable, "-m", "mypy", *options, *tmp_path.glob("*.py")]
    result = subprocess.run(command, cwd=ROOT / "src", capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_the_tables_of_fields_are_complete():
    _, *sections = text_of("docs/messages.md").split("\n## `")
    assert len(sections) == 4
    for section in sections:
        fields = cw.fields(cw.protos.by_name(section.partition("`")[0]))
        rows = re.findall(r"^\| `(\w+)` \| (\d+) ", section, re.M)
        assert rows == [(field.name, str(field.number)) for field in fields]


def sections_of(page):
    """Map each heading to its text, up to the next heading of its level or above."""
    text = text_of(page)
    code = [match.span() for match in re.finditer(r"```.*?```", text, re.S)]
    headings = [
        match
        for match in re.finditer(r"^(#+) (.*)", text, re.M)
        if not any(start < match.start() < end for start, end in code)
    ]
    sections = {}
    for index, heading in enumerate(headings):
        ends = (later.start() for later in headings[index + 1 :] if later[1] <= heading[1])
        sections[heading[2]] = text[heading.end() : next(ends, len(text))]
    return sections


def anchors_of(page):
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in sections_of(page)]


def links_of(page):
    """The path and the anchor of each link within the repository."""
    links = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text_of(page))
    path = ROOT / page
    return [((path.parent / (file or path.name)).resolve(), anchor) for file, anchor in links]


@pytest.mark.parametrize("page", PAGES)
def test_links_between_pages(page):
    for target, anchor in links_of(page):
        assert target.exists()
        if anchor:
            assert anchor in anchors_of(target), target.name


@pytest.mark.parametrize(
    ("index", "pattern"),
    [("README.md", "docs/*.md"), ("docs/method/README.md", "docs/method/*.md")],
)
def test_every_page_is_listed(index, pattern):
    listed = {target for target, _ in links_of(index)} | {(ROOT / index).resolve()}
    assert [page for page in ROOT.glob(pattern) if page.resolve() not in listed] == []


def test_the_pages_that_the_code_names_exist():
    for folder in ("src", "tests", "benchmarks"):
        for path in (ROOT / folder).rglob("*.py"):
            named = re.findall(r"\bdocs/[\w/-]+\.md", path.read_text(encoding="utf-8"))
            assert set(named) <= set(PAGES), path.name


def test_the_manual_is_short():
    """Words are counted as by `wc -w`. Rules and thresholds belong in docs/method/."""
    assert sum(len(text_of(page).split()) for page in MANUAL) <= 15_000


_OPTION = re.compile(r"--[a-z][a-z-]*")


@pytest.mark.parametrize("command", _COMMANDS)
def test_each_command_has_an_example_and_all_its_options(command, run):
    sections = [sections_of(page).get(f"`costwire {command}`") for page in MANUAL]
    [section] = filter(None, sections)
    assert re.search(r"^(\$ )?costwire ", section, re.M)

    options = set(_OPTION.findall(run(command, "--help")[1]))
    assert options
    common = sections_of("docs/commands.md")["Common options"]
    assert options - set(_OPTION.findall(section + common)) == set()


def test_the_first_command_of_the_readme(run, monkeypatch):
    monkeypatch.chdir(ROOT)
    command = blocks("README.md", "sh")[0].splitlines()[0].partition("&& costwire ")[2]
    summary = (DATA / "mlp.summary.txt").read_text(encoding="utf-8")
    assert run(*shlex.split(command, comments=True)) == (0, summary, "")


# A command follows "$ ", and goes on in the next line after a backslash.
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.M)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "console")])
def test_console_examples(page, tmp_path):
    """A `console` block shows exactly what its commands print, standard error included."""
    for folder in ("examples", "tests"):  # so that the files that an example writes go elsewhere
        (tmp_path / folder).symlink_to(ROOT / folder)
    for example in blocks(page, "console"):
        commands = _COMMAND.findall(example)
        assert example == "".join(f"$ {each}\n{shell_output(each, tmp_path)}" for each in commands)


def shell_output(command, folder):
    if command.startswith("go "):
        program("go")
    costwire = f'costwire() {{ {shlex.quote(sys.executable)} -u -m costwire "$@"; }}'
    script = f"{costwire}\nexec 2>&1\n{command}"
    result = subprocess.run([program("sh"), "-c", script], cwd=folder, stdout=subprocess.PIPE)
    return result.stdout.decode()

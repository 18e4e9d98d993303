"""The Chrome trace in Chromium's own trace viewer."""

import json
import subprocess
from pathlib import Path

import pytest

from support.reference import DATA, EXAMPLE, corpus, program


@pytest.fixture(scope="module")
def trace_viewer(browser, tmp_path_factory):
    """Chromium's trace viewer. Debian's Chromium leaves it out, and Go comes with a copy."""
    root = subprocess.check_output([program("go"), "env", "GOROOT"], text=True).strip()
    (viewer,) = Path(root, "src").resolve().glob("**/static/trace_viewer_full.html")
    polyfill = viewer.with_name("webcomponents.min.js").read_bytes()
    path = tmp_path_factory.mktemp("viewer") / "viewer.html"
    path.write_bytes(b"<!DOCTYPE html><script>%s</script>%s" % (polyfill, viewer.read_bytes()))
    page = browser.new_page()
    page.goto(path.as_uri())
    return page


@pytest.mark.parametrize(
    "source",
    [
        EXAMPLE,
        DATA / "jax_cpu.xplane.pb.gz",
        "runmeta_4gpu_p2p.json",
        "logdir",
        "tf2_gpu_multiworker.xplane.pb",
    ],
    ids=lambda source: getattr(source, "name", source),
)
def test_chromiums_trace_viewer_takes_the_trace(trace_viewer, run, source):
    text = run(
        "convert", corpus(source) if isinstance(source, str) else source, "--to", "trace", "-o", "-"
    )[1]
    seen = trace_viewer.evaluate(
        """text => {
            const [model, options] = [new tr.Model(), new tr.importer.ImportOptions()];
            Object.assign(options, { showImportWarnings: false, pruneEmptyContainers: false });
            new tr.importer.Import(model, options).importTraces([text]);
            const threads = model.getAllThreads();
            return {
                warnings: model.importWarnings.map(warning => warning.message),
                unnamed: [...threads, ...model.getAllProcesses()].filter(item => !item.name).length,
                X: threads.reduce((sum, thread) => sum + thread.sliceGroup.length, 0),
                C: model.getAllCounters().reduce((sum, counter) => sum + counter.numSamples, 0),
                s: model.flowEvents.filter(flow => flow.startSlice && flow.endSlice).length,
            };
        }""",
        text,
    )
    phases = [event["ph"] for event in json.loads(text)["traceEvents"]]
    assert seen == {"warnings": [], "unnamed": 0, **{phase: phases.count(phase) for phase in "XCs"}}

"""Run each entry point under a range of caps on memory, on Linux, and print how the runs ended.

python under_caps.py RUNS [NAME ...] prints JSON. It needs nothing but costwire.
"""

import io
import json
import os
import resource
import signal
import sys
from collections import Counter
from pathlib import Path

import costwire as cw
from costwire import analysis, protojson, readers, text
from costwire.protos import NodeExecStats, RunMetadata, StepStats

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/mlp.runmeta.pb"
NODES = "dev_stats.node_stats"
SECONDS = 5  # of processor time, after which a run counts as a hang
FEWEST_BYTES, MOST_BYTES = 1 << 12, 1 << 21  # that are left for a job
OUTCOMES = ["finished", "MemoryError", "SystemError", "another exception"]


def jobs():
    lane = cw.decode(RunMetadata, EXAMPLE.read_bytes()).step_stats.dev_stats[0]
    stats = StepStats(dev_stats=[lane] * 3)
    data, as_text, as_json = cw.encode(stats), text.dumps(stats), protojson.dumps(stats)
    framed, as_dict = b"".join(map(cw.frame, lane.node_stats * 3)), cw.to_dict(stats)
    records, events = io.BytesIO(), io.BytesIO()
    readers.write_tfrecords(records, [b"record"] * 4000)
    readers.write_events(events, [readers.Record(RunMetadata(step_stats=stats), 1, "tag", 1.0)])
    return {
        "decode": lambda: cw.decode(StepStats, data),
        "decode a stream": lambda: cw.decode(StepStats, io.BytesIO(data)),
        "iter_decode": lambda: list(cw.iter_decode(StepStats, data, NODES)),
        "iter_decode a stream": lambda: list(
            cw.iter_decode(StepStats, io.BytesIO(data), NODES, parents=True)
        ),
        "FrameDecoder": lambda: fed(cw.FrameDecoder(NodeExecStats), framed),
        "read_delimited": lambda: list(readers.read_delimited(NodeExecStats, framed)),
        "read_tfrecords": lambda: list(readers.read_tfrecords(records.getvalue())),
        "iter_fields": lambda: list(cw.wire.iter_fields(b"\x08\x01" * 2000)),
        "encode": lambda: cw.encode(stats),
        "merge": lambda: cw.merge(stats, stats),
        "transform": lambda: cw.transform(stats, cw.Message, cw.replace),
        "to_dict": lambda: cw.to_dict(stats),
        "from_dict": lambda: cw.from_dict(StepStats, as_dict),
        "text.loads": lambda: text.loads(StepStats, as_text),
        "text.dumps": lambda: text.dumps(stats),
        "protojson.loads": lambda: protojson.loads(StepStats, as_json),
        "protojson.dumps": lambda: protojson.dumps(stats),
        "load": lambda: cw.load(events.getvalue()),
        "summary": lambda: analysis.summary(data),
    }


def fed(decoder, data):
    messages = decoder.feed(data)
    decoder.close()
    return messages


def outcome(job):
    try:
        job()
    except MemoryError:
        return 1
    except SystemError:
        return 2
    except BaseException:
        return 3
    return 0


def in_child(job, spare_bytes):
    """Fill the memory with small objects, as a long-running program does, and free a part."""
    spare = [bytes(4096) for _ in range(spare_bytes // 4096)]
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    cap = pages * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    ballast = [None]
    outcome(lambda: fill(ballast))
    spare.clear()
    os._exit(outcome(job))  # freeing so long a chain crashes some Pythons


def fill(chain):
    number = 1000
    while True:
        number += 1
        chain[0] = (chain[0], number)


def run(job, spare_bytes):
    child = os.fork()
    if not child:
        try:
            in_child(job, spare_bytes)
        finally:
            os._exit(3)
    status = os.waitpid(child, 0)[1]
    if os.WIFSIGNALED(status):
        return "hang" if os.WTERMSIG(status) in (signal.SIGXCPU, signal.SIGKILL) else "crash"
    return OUTCOMES[os.WEXITSTATUS(status)]


def main(runs, *names):
    ratio = (MOST_BYTES / FEWEST_BYTES) ** (1 / (int(runs) - 1))
    amounts = [int(FEWEST_BYTES * ratio**index) for index in range(int(runs))]
    found = {}
    for name, job in jobs().items():
        if name in names or not names:
            job()  # imports and tables are made once
            found[name] = Counter(run(job, amount) for amount in amounts)
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Small constructed traces."""

import io

import costwire as cw
from costwire.protos import (
    DeviceStepStats,
    Event,
    NodeExecStats,
    RunMetadata,
    StepStats,
    TaggedRunMetadata,
)
from costwire.readers import write_tfrecords

EPOCH = 1_700_000_000 * 10**6
CPU = "/job:localhost/replica:0/task:0/device:CPU:0"
GPU = "/job:localhost/replica:0/task:0/device:GPU:0"


def event(name, start, duration, label=""):
    return NodeExecStats(
        node_name=name,
        all_start_micros=EPOCH + start,
        all_end_rel_micros=duration,
        timeline_label=label,
    )


def op(name, start, duration, op_type="Op"):
    return event(name, start, duration, f"[cpu 1.0MB 1.0MB] {name} = {op_type}(x, ^y)")


def step(lanes):
    return StepStats(
        dev_stats=[DeviceStepStats(device=name, node_stats=nodes) for name, nodes in lanes.items()]
    )


def run_of(duration, nodes=3):
    """A `RunMetadata` whose ops each take `duration`."""
    ops = [op(f"n{index}", index * duration, duration) for index in range(nodes)]
    return RunMetadata(step_stats=step({CPU: ops}))


def written(write, items):
    stream = io.BytesIO()
    write(stream, items)
    return stream.getvalue()


def event_file(*events):
    """As TensorFlow writes it, with the version first."""
    return written(
        write_tfrecords, map(cw.encode, [Event(wall_time=1, file_version="brain.Event:2"), *events])
    )


def tagged(number, run, tag=None):
    trace = TaggedRunMetadata(tag=tag or f"step{number}", run_metadata=cw.encode(run))
    return Event(wall_time=100 + number, step=number, tagged_run_metadata=trace)

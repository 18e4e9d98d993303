"""Small constructed traces."""

from costwire.protos import DeviceStepStats, NodeExecStats, StepStats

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

"""Where fuzzing starts, and a mutation that keeps a trace decodable."""

import gzip
import json
import lzma
from contextlib import suppress
from functools import cache

from hypothesis import HealthCheck, Phase, given, settings

import costwire as cw
from costwire import protojson, protos, testing, text
from costwire.protos._hlo import HloProto
from costwire.readers import write_delimited
from fuzz.targets import CLASSES, SEPARATOR, TRACES
from support import event_readers, hlo
from support.agreement import NAMES, both_classes
from support.chrome import PROFILE, TIMELINE, chrome
from support.demo import is_message, record
from support.odd_traces import profiles, runs
from support.profiles import host, plane, profile, span
from support.reference import DATA
from support.traces import CPU, EPOCH, GPU, event, event_file, op, run_of, step, tagged, written

_NUMBERS = [0, 1, 2, -1, 7, 1000, 10**6, 10**12, 10**15, 10**18, 2**31 - 1, 2**63 - 1, -(2**63)]
# Names that the analyses give a meaning to.
WORDS = """
    _SOURCE _SINK RecvTensor NextIteration Exit Merge _Send _Recv tensor_name a a/_0 a/_1 ^a a:1
    a:A a:MEMCPYHtoD edge_1_a /host:CPU /device:GPU:0 /device:TPU:0 /device:GPU:0/stream:all
    /device:GPU:0/stream:1 /device:GPU:0/memcpy /device:GPU:0/sync /job:w/task:1/device:GPU:0
    Steps MemoryAllocation MemoryDeallocation Iterator::Map tf_op hlo_op hlo_module hlo_category
    step_name step_num group_id correlation_id program_id device_offset_ps device_duration_ps
    bytes_allocated bytes_reserved allocation_bytes addr data_type region_type allocator_name
    _r _p _c _pt _ct run_id device_ordinal prefix name kernel_details memcpy_details command_buffer
    tf_function_call PjitFunction(f) TfrtCpuExecutable::Execute Iterator::Prefetch a:IteratorGetNext
    _ipl_stage_name bytes_available peak_bytes_in_use InstantiatedCapturedFunction::Run
    profile_start_time shape output [2,3] (half[4];int32[]) jit_f(1) 12 -3
""".split()  # noqa: SIM905
WORDS += ["while", "fusion", "tuple", "all-gather-start", "all-gather-done", "async-start", "call"]
WORDS += ["XLA Modules", "Hlo Proto", "TensorFlow Ops", " Compute", '"ph": "X"', '"args": {']
WORDS += ["", "XLA Ops", "Stream #1", "a = Op(a, b)", "%a = f32[2] add(f32[2] b)", "level 0"]
WORDS += """
    -start -done async- all-reduce all-to-all collective-permute channel_id= replica_groups= mesh[
    use_global_device_ids=true xla_megascale_runtime custom-call send recv copy module_ .xz .gz
    before_optimizations after_optimizations gpu_target_config device_memory_size: PADDING ALIBI
    NO_MASK "sliding_window_length": "is_paged_attention":true HIGH DEFAULT
""".split()  # noqa: SIM905

_DUMP = """\
module_{0}.jit_f.before_optimizations.hlo.pb{1}
module_{0}.jit_f.sm_9.0a_gpu_after_optimizations.hlo.pb{1}
module_{0}.jit_f.gpu_target_config.pbtxt{1}
"""
_REDUCE = "f32[8]{0} all-reduce(f32[8]{0:T(256)} %x), "
_TEXTS = {
    "dump": [
        (_DUMP.format(1, ending) + other).encode() + SEPARATOR + b"a { device_memory_size: 2000 }"
        for ending in ("", ".gz")
        for other in ("", _DUMP.format(2, ""), "module_1.jit_g.before_optimizations.hlo.pb")
    ],
    "instructions": [
        _REDUCE.encode() + b"replica_groups=mesh['a'=8,'b'=3] {'a':(2)4,'b'}, to_apply=%add",
        _REDUCE.encode() + b"channel_id=1, replica_groups={{0,1},{2,3}}",
        b"(f32[2], f32[4]) all-gather-start(f32[2] %x), replica_groups=[1,2]<=[2]\n"
        b"f32[4] all-gather-done((f32[2], f32[4]) %a)",
        b"(f32[25], f32[25]) copy-start(f32[25] %x)\nf32[25] copy-done((f32[25], f32[25]) %a)",
        b"bf16[8,4]{1,0} fusion(bf16[8,4] %x, s32[] %n), kind=kLoop, calls=%f",
    ],
    "configs": [
        b'{"known_trip_count":{"n":"5"}}',
        b'{"lhs_contracting_dimensions":["1"],"operand_precision":["DEFAULT","HIGHEST"]}',
        b'{"lhs_contracting_dimensions": [0], "algorithm": "ALG_DOT_BF16_BF16_F32_X3"}',
        b'{"dimensions":["1","2","16","32"],"mask_type":"CAUSAL","sliding_window_length":0}',
    ],
    "zipped": [b"", b"abc" * 500, SEPARATOR.join([b"a", b"", bytes(range(256))]), b"\0"],
}


def examples(strategy, count):
    found = []

    @settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def collect(example):
        found.append(example)

    collect()
    return found[1:]  # the first is the simplest


@cache
def seeds(target, count):
    """Inputs for a target, about `count` of each kind."""
    if target == "binary":
        return [
            bytes([index]) + data
            for index, name in enumerate(NAMES)
            for data in examples(testing.encodings(both_classes(name)[0]), count)
        ]
    if target in ("text", "json"):
        dumps = text.dumps if target == "text" else protojson.dumps
        return [
            bytes([index]) + dumps(message).encode()
            for index, cls in enumerate(CLASSES[: count * 2])
            for message in examples(testing.messages(cls), count)
        ]
    if target in _TEXTS:
        return [bytes([choice]) + data for data in _TEXTS[target] for choice in range(4)]
    if target == "events":
        lines = examples(event_readers.lines(may_be_damaged=False), count)
        return [b"\6" + line for line in (*lines, *_runs_of_plain_events())]
    if target == "program":
        recorded = gzip.decompress((DATA / "plans/exchange.hlo.pb.gz").read_bytes())
        programs = [recorded, *map(cw.encode, (hlo.training(), hlo.library_calls()))]
        return [bytes([choice]) + data for data in programs for choice in (0, 1)]
    if target == "chrome":
        timeline = json.loads(gzip.decompress((DATA / "small.timeline.json.gz").read_bytes()))
        events = timeline["traceEvents"]
        tensors = [e for phase in "MXO" for e in [e for e in events if e["ph"] == phase][:3]]
        as_list = json.dumps(PROFILE).encode()
        return [
            b"\0" + data
            for data in (chrome(*PROFILE), chrome(*TIMELINE), chrome(*tensors), as_list)
        ]
    logs = [log.encode() for log in examples(testing.memory_logs(max_ops=2), count)]
    if target == "log":
        return [b"\0" + log for log in [*logs, *_other_log_lines()]]
    if target == "tfrecord":
        events = [protos.Event(file_version="brain.Event:2"), tagged(1, run_of(5)), _summary()]
        events += examples(testing.messages(protos.Event), count)
        records = list(map(cw.encode, events))
        framed = [b"\2" + SEPARATOR.join([records[0], record]) for record in records]
        return [*framed, b"\0" + event_file(*events[1:3]), b"\2" + cw.encode(run_of(5))]
    traces = _traces(count)
    if target == "analyses":
        return [bytes([TRACES.index(type(trace))]) + cw.encode(trace) for trace in traces]
    run = run_of(5)
    files = [
        *map(cw.encode, traces),
        *logs,
        written(write_delimited, [run, run]),
        lzma.compress(cw.encode(run)),
        chrome(*PROFILE),
        text.dumps(run).encode() * 2,
        event_file(tagged(1, run)),
        f"INFO: starting\n{text.dumps(run)}".encode("utf-16"),
        text.dumps(run).encode(),
        protojson.dumps(run).encode(),
        json.dumps(protojson.dumps(run)).encode(),
        *(path.read_bytes() for path in sorted(DATA.glob("list.*"))),
    ]
    return [b"\0" + file for file in files]


def _runs_of_plain_events():
    """With ids and times of several sizes, and durations around the longest that is skipped."""
    durations = 1, 300, 10**6, 48 * 10**6, 49 * 10**6, 10**9
    for ids, offset in ((1, 2, 3), 10**9), ((2, 300, 301, 20_000), 2**48):
        events = (
            protos.XEvent(metadata_id=id, offset_ps=offset, duration_ps=duration)
            for duration in durations * 2
            for id in ids
        )
        yield b"".join(record(4, cw.encode(event)) for event in events)


def _traces(count):
    plausible = testing.runs(max_ops=4), testing.profiles(max_ops=3)
    found = [t for kind in (*plausible, runs(), profiles()) for t in examples(kind, count)]
    costs = cw.load(gzip.decompress((DATA / "estimated.opperf.pb.gz").read_bytes())).message
    cases = (cw.load(path, "XSpace").message for path in sorted(DATA.glob("cases/*.xplane.pb")))
    found += [*_rich_profiles(), _unmarked_profile(), _rich_run(), *cases]
    costliest = sorted(costs.op_performance, key=lambda record: -record.compute_cost)[:3]
    return [*found, found[0].cost_graph, cw.replace(costs, op_performance=costliest)]


def _rich_profiles():
    """Small ones that between them have every stat that is read."""
    block = {"allocator_name": "gpu", "addr": 1, "bytes_allocated": 8, "bytes_reserved": 2}
    tensor = {"allocation_bytes": 8, "tf_op": "a", "shape": "[2]", "region_type": "output"}
    mark = span("train", 0, 20, step_num=1, group_id=1)
    on_host = host(
        mark,
        span("a:A", 1, 5, shape="(half[4];int32[])", group_id=1),
        span("launch", 2, 1, correlation_id=7),
        span("MemoryAllocation", 2, 0, data_type=1, **block, **tensor),
        span("MemoryDeallocation", 9, 0, **block),
        span("EagerLocalExecute: B", 10, 2),
    )
    kernels = [span("k", 4, 3, correlation_id=7, tf_op="a:A"), span("MemcpyH2D", 8, 1)]
    kernels.append(span("k", 9, 3, hlo_op="fusion", hlo_module="m", program_id=1))
    own_clock = {"device_offset_ps": 5, "device_duration_ps": 9, "program_id": 1}
    tpu = {
        "XLA Ops": [span("%a = f32[2] add(f32[2] b)", 1, 4, tf_op="s/a:", **own_clock)],
        "XLA Modules": [span("jit_f(1)", 1, 4)],
        "Steps": [span("1", 0, 9, group_id=1)],
    }
    dated = {"timestamp_ns": EPOCH * 1000, "profile_start_time": EPOCH * 1000}
    return [
        profile(on_host, plane("/device:GPU:0", {"Stream #1": kernels}), hostnames=["h"]),
        profile(host(mark), plane("/device:TPU:0", tpu, **dated), warnings=["full"]),
    ]


def _unmarked_profile():
    """Calls, a queue of runs, and an input pipeline."""
    main, worker = [], []
    for n in range(3):
        main += [span("a:IteratorGetNext", 10 * n, 3), span("Iterator::Prefetch", 10 * n + 1, 1)]
        main += [span("PjitFunction(f)", 10 * n + 4, 3)]
        main += [span("TfrtCpuExecutable::Execute", 10 * n + 5, 1)]
        worker.append(span("a", 20 * n + 6, 20, hlo_op="a", hlo_module="jit_f", run_id=n))
    return profile(host(*main, worker=worker))


def _rich_run():
    """With partition graphs, a transfer and a loop."""

    def node(name, op_type, *inputs):
        attr = {"tensor_name": protos.AttrValue(s=b"edge_1_a")} if op_type[0] == "_" else {}
        return protos.NodeDef(name=name, op=op_type, input=inputs, attr=attr)

    nodes = [node("a", "Merge", "n"), node("n", "NextIteration", "a"), node("x", "Exit", "a")]
    nodes += [node("a/_0", "_Send", "x"), node("a/_1", "_Recv"), node("b", "Op", "a/_1")]
    scratch = protos.MemoryStats(temp_memory_size=4)
    lanes = {
        CPU: [event("a", 0, 1), event("n", 1, 1), event("a", 2, 1), event("RecvTensor", 3, 1)],
        GPU: [op("b", 6, 1, memory_stats=scratch)],
        "/device:GPU:0/memcpy": [event("edge_1_a:MEMCPYHtoD", 4, 1)],
        "/host:CPU": [event("b:Op", 6, 1)],
    }
    graphs = [protos.GraphDef(node=nodes)]
    return protos.RunMetadata(step_stats=step(lanes), partition_graphs=graphs)


def _summary():
    plugin = protos.SummaryMetadata.PluginData(plugin_name="graph_run_metadata")
    value = protos.Summary.Value(
        tag="trace",
        metadata=protos.SummaryMetadata(plugin_data=plugin),
        tensor=protos.TensorProto(dtype=7, string_val=[cw.encode(run_of(5))]),
    )
    return protos.Event(step=2, summary=protos.Summary(value=[value]))


def _other_log_lines():
    raw = 'step_id: 1 operation: "a" allocation_id: 4 allocator_name: "cpu"'
    tensor = 'tensor { allocation_description { allocator_name: "cpu" allocation_id: 4 } }'
    return [
        (
            f"{prefix} x] __LOG_MEMORY__ MemoryLogRawAllocation {{ {raw} num_bytes: 8 }}\n"
            f"{prefix} x] __LOG_MEMORY__ MemoryLogTensorOutput {{ goo.gle/debugonly {tensor} }}\n"
            f"{prefix} x] __LOG_MEMORY__ MemoryLogRawDeallocation {{ {raw} deferred: true }}\n"
        ).encode()
        for prefix in ("2023-11-14 22:13:20.250000: I", "I1114 22:13:20.250000")
    ]


def with_a_field_changed(data, random, target="analyses"):
    """For the targets whose inputs are of use only if they decode."""
    with suppress(cw.Error):
        if data:
            cls = HloProto if target == "program" else TRACES[data[0] % len(TRACES)]
            message = cw.decode(cls, data[1:])
            for _ in range(random.randint(1, 4)):
                message = _changed(message, random)
            return bytes([data[0] ^ random.randrange(64) << 2]) + cw.encode(message)
    return data


def _changed(message, random):
    present = [field for field in cw.fields(message) if cw.has_field(message, field.name)]
    nested = [field for field in present if is_message(field.kind)]
    field = random.choice(random.choice([nested, nested, present, []]) or cw.fields(message))
    value = getattr(message, field.name)
    if field.key:
        key = random.choice([*value, _new(field.key, None, random)])
        value = {**value, key: _new(field.kind, value.get(key), random)}
    elif field.repeated:
        items, place = list(value), random.randrange(len(value) or 1)
        new = _new(field.kind, items[place] if items else None, random)
        items[place : place + random.randrange(2)] = [new] * (random.random() > 0.1)
        value = items
    else:
        value = _new(field.kind, value, random)
    return cw.replace(message, **{field.name: value})


def _new(kind, old, random):
    if is_message(kind):
        return _changed(old or kind(), random) if cw.fields(kind) else kind()
    if kind in (cw.STRING, cw.BYTES):
        word = random.choice(WORDS)
        return word if kind is cw.STRING else word.encode()
    if kind in (cw.FLOAT, cw.DOUBLE):
        return random.choice([0.0, -1.5, 1e30, float("nan"), float("inf")])
    if kind is cw.BOOL:
        return not old
    return random.choice([random.randrange(12), random.choice(_NUMBERS), (old or 0) + 1])

"""Memory from step stats, cost models and logs."""

import pytest

import costwire as cw
from costwire import protos
from costwire.protos import CostGraphDef, MemoryStats, RunMetadata
from support.analysed import memory, summary
from support.reference import DATA, corpus, expected
from support.traces import (
    CPU,
    EPOCH,
    cost_graph,
    cost_node,
    event_file,
    noted,
    op,
    outputs,
    run_of,
    step,
    tagged,
    tensor,
    used,
)

STEP_STATS = [
    *(f"{model}.runmeta.pb" for model in ("resnet50", "mlp", "mlp_wide", "lstm", "two_devices")),
    "runmeta_matmul_1gpu.json",
    "runmeta_4gpu_p2p.json",
    "dynamic_stitch_gpu_profile.pbtxt",
]


def peaks(result, field="peak_bytes"):
    return {row.name: getattr(row, field) for row in result.allocators}


def held(rows):
    return [(row.op, row.shape, row.count, row.bytes) for row in rows]


@pytest.mark.parametrize("name", STEP_STATS)
def test_real_step_stats(name):
    answers, result = expected(name), memory(corpus(name))
    assert peaks(result) == peaks(summary(corpus(name))) == answers["peak_records_bytes"]
    assert peaks(result, "peak_in_use_bytes") == answers["peak_in_use_bytes"]
    assert set(peaks(result, "unattributed_bytes").values()) <= {0, None}


@pytest.mark.parametrize(
    "name", ["mlp.memory.log", "mlp_bfc.memory.log", "memlog_tanh_chain_gpu.stderr"]
)
def test_real_log(name):
    answers, result = expected(name), memory(corpus(name))
    assert peaks(result) == answers["peak_bytes"]
    assert peaks(result, "peak_requested_bytes") == answers["peak_requested_bytes"]
    assert set(peaks(result, "unattributed_bytes").values()) == {0}
    keys = ("alloc_id", "alloc_noid", "free_ok", "free_unknown", "free_noid")
    assert list(vars(result.coverage).values())[:5] == [
        answers["counts"].get(key, 0) for key in keys
    ]


def test_peak_and_what_was_live():
    scratch_and_output = used((0, 32), (1, 32), (5, -32), (50, -32), in_use=900)
    nodes = [
        op("a", 0, 5, memory=[scratch_and_output], output=outputs(tensor(2, 4))),
        op("b", 10, 5, memory=[used((10, 100), (20, -100)), used((30, 7), allocator="gpu")]),
        op("b", 12, 5, memory=[used((12, 100), (20, -100))]),
        op("c", 20, 5, memory=[used((20, 150), (21, -150))]),  # as b's are freed
    ]
    cpu, gpu = memory(step({CPU: nodes})).allocators
    assert (cpu.peak_bytes, cpu.peak_at_us, cpu.peak_in_use_bytes) == (232, 12, 900)
    assert held(cpu.live) == [("b", None, 2, 200), ("a", (2, 4), 1, 32)]
    assert (gpu.peak_bytes, gpu.peak_in_use_bytes, gpu.never_freed) == (7, None, None)


def test_what_is_not_recorded_is_not_zero():
    result = memory(step({CPU: [op("a", 0, 1, memory=[used()], output=outputs(tensor(2)))]}))
    assert peaks(result) == {"cpu": None}
    assert (result.ops[0].output_bytes, result.ops[0].temp_bytes) == (8, None)
    assert noted(result, "Without allocation records")
    with pytest.raises(cw.Error, match=r"no memory records found.*FULL_TRACE"):
        memory(run_of(1))


def test_processes_have_their_own_allocators():
    lanes = {
        f"/job:w/replica:0/task:{n}/cpu:0": [op("a", 0, 1, memory=[used((0, 8))])] for n in range(2)
    }
    assert peaks(memory(step(lanes))) == {f"/job:w/replica:0/task:{n}/cpu": 8 for n in range(2)}


def test_the_highest_step_counts():
    def run(size):
        stats = MemoryStats(temp_memory_size=size, persistent_memory_size=5)
        return RunMetadata(
            step_stats=step(
                {CPU: [op("a", 0, 1, memory=[used((0, size))], memory_stats=stats)] * 2}
            )
        )

    data = event_file(*(tagged(number, run(size)) for number, size in enumerate([10, 30, 20])))
    result = memory(data)
    assert (peaks(result), peaks(result, "peak_step")) == ({"cpu": 60}, {"cpu": 1})
    assert (result.ops[0].temp_bytes, result.devices[0].persistent_bytes) == (30, 5)
    assert peaks(memory(data, step=2)) == {"cpu": 40}


def test_cost_models_and_deprecated_fields():
    sizes = [CostGraphDef.Node.OutputInfo(size=size) for size in (-1, 64)]
    old = {
        "host_temp_memory_size": 1,
        "device_temp_memory_size": 2,
        "device_persistent_memory_size": 3,
    }
    graph = cost_graph(cost_node("n0", 1, output_info=sizes, persistent_memory_size=4, **old))
    for source in (graph, cw.replace(run_of(1), cost_graph=graph)):
        result = memory(source)
        assert list(vars(result.ops[0]).values()) == ["n0", CPU, 0, 4, 64, 1, 2, 3]
        assert (result.allocators, result.devices[0].persistent_bytes) == ((), 7)
        assert noted(result, "deprecated")
    own = protos.OpPerformance.OpMemory(output_memory=[8, 8], temp_memory=5, device_temp_memory=6)
    listing = protos.OpPerformanceList(
        op_performance=[protos.OpPerformance(node="a", op_memory=own)]
    )
    assert list(vars(memory(listing).ops[0]).values()) == ["a", "", 5, 0, 16, None, 6, None]


def log(*records):
    def line(second, record):
        prefix = f"I0000 00:00:{EPOCH // 10**6 + second}.000000 1 log_memory.cc:34] __LOG_MEMORY__"
        fields = " ".join(cw.text.dumps(record).split())
        return f"{prefix} {type(record).__name__} {{ goo.gle/debugonly   {fields} }}\nother\n"

    return "".join(line(*item) for item in enumerate(records)).encode()


def begin(number):
    return protos.MemoryLogStep(step_id=number)


def allocate(id, floats, step_id=0, name="k", **options):
    return protos.MemoryLogTensorAllocation(
        step_id=step_id, kernel_name=name, tensor=tensor(floats, id=id, **options)
    )


def free(id, allocator="cpu"):
    return protos.MemoryLogTensorDeallocation(allocation_id=id, allocator_name=allocator)


def test_log_is_replayed_by_allocator_and_id():
    raw = {"allocation_id": 2, "allocator_name": "cpu", "operation": "scratch"}
    result = memory(
        log(
            allocate(1, 10, allocated=256),
            allocate(1, 1, allocator="gpu"),
            protos.MemoryLogRawAllocation(num_bytes=100, **raw),
            protos.MemoryLogRawDeallocation(deferred=True, **raw),
            allocate(3, 1, name="late"),
            protos.MemoryLogRawDeallocation(**raw),
            free(1),
            allocate(0, 100),
            free(0),
            free(77),
        )
    )
    cpu, gpu = result.allocators
    assert (cpu.peak_bytes, cpu.peak_requested_bytes, cpu.peak_at_us) == (360, 144, 4_000_000)
    assert held(cpu.live) == [("k", (10,), 1, 256), ("scratch", None, 1, 100), ("late", (1,), 1, 4)]
    assert (held(cpu.never_freed), held(gpu.never_freed)) == (
        [("late", (1,), 1, 4)],
        [("k", (1,), 1, 4)],
    )
    assert list(vars(result.coverage).values()) == [4, 1, 2, 1, 1, 6 / 9]
    for text in ("no allocation id, on 'cpu'", "1 free of ids", "marks no steps"):
        assert noted(result, text)


@pytest.mark.parametrize(
    "records", [[free(id) for id in range(2, 6)], [allocate(0, 7)]], ids=["frees", "no ids"]
)
def test_a_peak_is_unknown_if_most_records_are_unusable(records):
    result = memory(log(begin(1), allocate(1, 2), allocate(1, 1, allocator="gpu"), *records))
    figures = {row.name: (row.peak_bytes, row.never_freed is None) for row in result.allocators}
    assert figures == {"cpu": (None, True), "gpu": (4, False)}
    assert [row.allocator for row in result.growth] == ["gpu"]
    assert noted(result, "unknown on 'cpu'")


def test_a_log_of_eager_ops_has_no_peak():
    """Its tensors have 1 MiB, and its only allocation with an id has 8 bytes."""
    assert peaks(memory(DATA / "sharing/eager_memory.log")) == {"cpu": None}


LEAK = log(
    allocate(9, 100, step_id=-2),
    *(
        r
        for n in (1, 2)
        for r in (begin(n), allocate(n, 1, n, "leak"), allocate(10 + n, 5, n), free(10 + n))
    ),
)


def test_growth_from_step_to_step():
    result = memory(LEAK)
    assert [list(vars(row).values()) for row in result.growth] == [
        [1, "cpu", 424, 404, 4, None],
        [2, "cpu", 428, 408, 4, None],
    ]
    assert held(result.allocators[0].never_freed) == [("k", (100,), 1, 400), ("leak", (1,), 2, 8)]
    first = memory(LEAK, step=1)
    assert (peaks(first), held(first.allocators[0].never_freed)) == (
        {"cpu": 424},
        [("leak", (1,), 1, 4)],
    )
    with pytest.raises(cw.Error, match="the other steps are 1 and 2"):
        memory(LEAK, step=-2)


def test_function_calls_are_steps_and_special_ids_are_not():
    result = memory(log(allocate(1, 1, -900), allocate(2, 1, -6), allocate(3, 1, -901)))
    assert [(row.step, row.growth_bytes) for row in result.growth] == [(-900, 8), (-901, 4)]


def test_log_without_ids_has_no_peak():
    result = memory(log(allocate(0, 5), free(0)))
    assert (result.allocators, result.coverage.share) == ((), 0)


def test_reused_id_is_not_counted_twice():
    result = memory(log(allocate(1, 5), allocate(1, 6)))
    assert peaks(result) == {"cpu": 24}
    assert noted(result, "reused a live id")

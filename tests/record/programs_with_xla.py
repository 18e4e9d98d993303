"""Compile programs for a CPU and an H100, with XLA's figures: python programs_with_xla.py FOLDER

It needs no GPU. docs/method/development.md says what to install, and how to judge a new release
of JAX. Further arguments choose programs by name.
"""

import json
import lzma
import mmap
import os
import re
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

DUMP = Path(tempfile.mkdtemp())
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
os.environ["XLA_FLAGS"] = (
    f"--xla_dump_to={DUMP} --xla_dump_hlo_as_proto --xla_force_host_platform_device_count=4 "
    "--xla_gpu_autotune_level=0 "
    "--xla_gpu_cudnn_deviceless_compilation_mode=CUDNN_DEVICELESS_COMPILATION_ALWAYS"
)

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402
from jax import lax  # noqa: E402
from jax._src.lib import _jax  # noqa: E402
from jax.experimental import pallas, topologies  # noqa: E402
from jax.experimental.pallas import mosaic_gpu  # noqa: E402
from jax.sharding import Mesh, NamedSharding  # noqa: E402
from jax.sharding import PartitionSpec as Split  # noqa: E402

jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
jax.config.update("jax_enable_compilation_cache", False)


def h100_devices():
    """XLA's CUDA plug-in has the text of each chip's description."""
    library = Path(find_spec("jax_plugins.xla_cuda12").origin).with_name("xla_cuda_plugin.so")
    with library.open("rb") as file:
        texts = re.findall(
            rb"gpu_device_info \{[^\0]*", mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        )
    spec = next(text for text in texts if b'"NVIDIA H100 80GB HBM3"' in text).decode()
    topology = topologies.get_topology_desc(platform="cuda", target_config=spec, topology="1x1x4")
    return topology.devices


class Target:
    def __init__(self, name, devices):
        self.name, self.is_gpu = name, name != "cpu"
        self.one = Mesh(np.array(devices[:1]), ("x",))
        self.four = Mesh(np.array(devices), ("x",))
        self.square = Mesh(np.array(devices).reshape(2, 2), ("x", "y"))

    def array(self, *shape, dtype="float32", split=None, mesh=None):
        """An argument on one device, or with `split` on four."""
        mesh = mesh or (self.one if split is None else self.four)
        sharding = NamedSharding(mesh, Split(*split or ()))
        return jax.ShapeDtypeStruct(shape, jnp.dtype(dtype), sharding=sharding)


PROGRAMS = {}


def program(build):
    """`build` returns a function and its arguments, or None if the target lacks that feature."""
    PROGRAMS[build.__name__] = build
    return build


def descent(loss):
    def step(params, *batch):
        gradients = jax.grad(loss)(params, *batch)
        return jax.tree.map(lambda value, gradient: value - 0.1 * gradient, params, gradients)

    return step


def block(params, x):
    with jax.named_scope("attention"):
        heads = (x @ params["qkv"]).reshape(*x.shape[:2], 4, 3, -1)
        mixed = jax.nn.dot_product_attention(*jnp.unstack(heads, axis=3), is_causal=True)
        x = x + mixed.reshape(x.shape) @ params["out"]
    with jax.named_scope("mlp"):
        return x + jax.nn.gelu(jax.nn.standardize(x) @ params["up"]) @ params["down"]


def transformer_step(on, batch=None, wide=None, narrow=None, mesh=None, layer=block):
    array = partial(on.array, dtype="bfloat16", mesh=mesh)
    params = {
        "qkv": array(256, 768, split=wide),
        "out": array(256, 256, split=narrow),
        "up": array(256, 1024, split=wide),
        "down": array(1024, 256, split=narrow),
    }
    loss = lambda params, x: jnp.square(layer(params, x)).mean(dtype="float32")  # noqa: E731
    return descent(loss), params, array(8, 128, 256, split=batch)


@program
def transformer(on):
    return transformer_step(on)


@program
def transformer_remat(on):
    return transformer_step(on, layer=jax.checkpoint(block))


@program
def transformer_data_parallel(on):
    return transformer_step(on, batch=["x"], wide=[], narrow=[])


@program
def transformer_fsdp(on):
    return transformer_step(on, batch=["x"], wide=["x"], narrow=["x"])


@program
def transformer_tensor_parallel(on):
    return transformer_step(on, batch=[], wide=[None, "x"], narrow=["x"])


@program
def transformer_on_a_square(on):
    return transformer_step(on, batch=["x"], wide=["x", "y"], narrow=["y", "x"], mesh=on.square)


@program
def cudnn_attention(on):
    attend = partial(jax.nn.dot_product_attention, implementation="cudnn")
    return on.is_gpu and (attend, *[on.array(2, 256, 4, 64, dtype="bfloat16")] * 3)


@program
def cudnn_attention_gradients(on):
    if not on.is_gpu:
        return None
    attend, *arguments = cudnn_attention(on)
    return jax.grad(lambda *all: attend(*all, is_causal=True).sum(), (0, 1, 2)), *arguments


@program
def exact_gelu(on):
    loss = lambda w, x: jax.nn.gelu(x @ w, approximate=False).sum()  # noqa: E731
    return descent(loss), on.array(128, 512), on.array(256, 128)


@program
def powers_of_two(on):
    return lambda x: jnp.exp2(x) * jnp.log2(x + 2) + jnp.arcsinh(x), on.array(512, 512)


@program
def cross_entropy(on):
    def loss(logits, labels):
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels, axis=1).mean()

    return jax.value_and_grad(loss), on.array(256, 1000), on.array(256, 1, dtype="int32")


@program
def adam(on):
    def update(value, gradient, mean, square):
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        return value - mean / (jnp.sqrt(square) + 1e-8), mean, square

    return jax.jit(update, donate_argnums=(0, 2, 3)), *[on.array(512, 512)] * 4


@program
def dropout(on):
    def drop(x, seed):
        return jnp.where(jax.random.bernoulli(jax.random.key(seed), 0.9, x.shape), x / 0.9, 0)

    return drop, on.array(256, 256), on.array(dtype="int32")


@program
def embedding(on):
    loss = lambda table, ids: jnp.tanh(table[ids]).sum()  # noqa: E731
    return descent(loss), on.array(1000, 64), on.array(512, dtype="int32")


def convolve(image, kernel, stride=1, **options):
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(
        image, kernel, (stride, stride), "SAME", None, None, layout, **options
    )


@program
def convolution(on):
    return convolve, on.array(8, 32, 32, 16), on.array(3, 3, 16, 32)


@program
def convolution_gradients(on):
    loss = lambda *both: jnp.square(convolve(*both, stride=2)).sum()  # noqa: E731
    array = partial(on.array, dtype="bfloat16")
    return jax.grad(loss, (0, 1)), array(8, 32, 32, 16), array(3, 3, 16, 32)


@program
def depthwise_convolution(on):
    function = partial(convolve, feature_group_count=32)
    return function, on.array(8, 32, 32, 32), on.array(3, 3, 1, 32)


@program
def max_pool(on):
    def pooled(x):
        return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "VALID").sum()

    return jax.value_and_grad(pooled), on.array(8, 33, 33, 16)


@program
def scanned_layers(on):
    def loss(weights, x):
        return lax.scan(lambda x, w: (jnp.tanh(x @ w), None), x, weights)[0].sum()

    return descent(loss), on.array(6, 128, 128), on.array(256, 128)


@program
def scanned_layers_fsdp(on):
    function = scanned_layers(on)[0]
    return function, on.array(6, 128, 128, split=[None, "x"]), on.array(1024, 128, split=["x"])


@program
def cumulative_sum(on):
    return partial(jnp.cumsum, axis=1), on.array(256, 512)


@program
def linear_recurrence(on):
    combine = lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1])  # noqa: E731
    return lambda *both: lax.associative_scan(combine, both), *[on.array(16, 1024)] * 2


@program
def branches(on):
    function = lambda x: lax.cond(x[0, 0] > 0, lambda: x @ x, lambda: jnp.tanh(x))  # noqa: E731
    return function, on.array(256, 256)


@program
def sort(on):
    return jnp.sort, on.array(64, 1024)


@program
def argsort(on):
    return jnp.argsort, on.array(100_000)


@program
def top_k(on):
    return partial(lax.top_k, k=8), on.array(64, 2048)


@program
def fourier(on):
    return lambda x: jnp.abs(jnp.fft.rfft2(x)), on.array(256, 256)


@program
def cholesky_solve(on):
    def solve(a, b):
        return jax.scipy.linalg.cho_solve(jax.scipy.linalg.cho_factor(a @ a.T), b)

    return solve, on.array(128, 128), on.array(128, 32)


@program
def conjugate_gradients(on):
    return lambda a, b: jax.scipy.sparse.linalg.cg(a, b)[0], on.array(256, 256), on.array(256)


@program
def int8_product(on):
    multiply = partial(jnp.matmul, preferred_element_type="int32")
    return multiply, *[on.array(256, 256, dtype="int8")] * 2


@program
def float8_product(on):
    multiply = partial(jnp.matmul, preferred_element_type="bfloat16")
    return multiply, *[on.array(256, 256, dtype="float8_e4m3fn")] * 2


def dequantized(on, dtype):
    def multiply(x, weights, scales):
        return x @ (weights.astype(x.dtype) * scales)

    array = partial(on.array, dtype="bfloat16")
    return multiply, array(64, 512), on.array(512, 512, dtype=dtype), array(512)


@program
def int4_weights(on):
    return dequantized(on, "int4")


@program
def float4_weights(on):
    return dequantized(on, "float4_e2m1fn")


def product(on, precision):
    return partial(jnp.matmul, precision=precision), *[on.array(512, 512)] * 2


@program
def high_precision(on):
    return product(on, "high")


@program
def highest_precision(on):
    return product(on, "highest")


@program
def three_bfloat16_passes(on):
    return on.is_gpu and product(on, "BF16_BF16_F32_X3")


@program
def three_tf32_passes(on):
    return on.is_gpu and product(on, "TF32_TF32_F32_X3")


@program
def complex_product(on):
    return jnp.matmul, *[on.array(128, 128, dtype="complex64")] * 2


@program
def experts(on):
    arguments = on.array(256, 128), on.array(4, 128, 128), on.array(4, dtype="int32")
    return lax.ragged_dot, *arguments


@program
def pallas_kernel(on):
    def kernel(x, y, result):
        result[...] = jnp.tanh(x[...] + y[...])

    def function(x):
        if not on.is_gpu:
            return pallas.pallas_call(kernel, jax.typeof(x), interpret=True)(x @ x, x)
        return mosaic_gpu.kernel(kernel, out_type=jax.typeof(x))(x @ x, x)

    return function, on.array(128, 128)


def by_hand(on, exchange):
    both = Split(("x", "y"))
    function = jax.shard_map(exchange, mesh=on.square, in_specs=both, out_specs=both)
    return function, on.array(1024, 256, split=both, mesh=on.square)


@program
def gather_and_scatter(on):
    def exchange(x):
        gathered = lax.all_gather(x, "y", tiled=True)
        return lax.psum_scatter(jnp.tanh(gathered), ("x", "y"), tiled=True)

    return by_hand(on, exchange)


@program
def all_to_all(on):
    return by_hand(on, lambda x: lax.all_to_all(jnp.exp(x), ("x", "y"), 0, 0, tiled=True))


@program
def ring(on):
    return by_hand(on, lambda x: x * lax.ppermute(x + lax.psum(x, "x"), "y", [(0, 1), (1, 0)]))


@program
def offloaded(on):
    def update(state, gradient):
        state = 0.9 * jax.device_put(state, jax.memory.Space.Device) + gradient
        return jax.device_put(state, jax.memory.Space.Host), gradient * state

    gradient = on.array(512, 512)
    on_host = gradient.sharding.with_memory_kind("pinned_host")
    function = jax.jit(update, out_shardings=(on_host, gradient.sharding))
    return on.is_gpu and (function, gradient.update(sharding=on_host), gradient)


def compile_with_figures(function, *arguments):
    """Return the optimized `HloProto`, and what XLA says of its memory and work."""
    jitted = function if hasattr(function, "lower") else jax.jit(function)
    for earlier in DUMP.glob("*.hlo.pb"):
        earlier.unlink()
    compiled = jitted.lower(*arguments).compile()
    memory, costs = compiled.memory_analysis(), compiled.cost_analysis()
    if costs is None:  # a GPU's program has none without its GPU, so have the CPU's client count
        (module,) = compiled.runtime_executable().hlo_modules()
        costs = _jax.hlo_module_cost_analysis(jax.devices()[0].client, module)
    sizes = ("argument", "output", "alias", "temp", "host_argument", "host_output", "host_temp")
    figures = {size: getattr(memory, f"{size}_size_in_bytes") for size in sizes}
    figures["peak"] = memory.peak_memory_in_bytes
    figures.update((key, costs.get(key, 0)) for key in ("flops", "transcendentals"))
    return max(DUMP.glob("*after_optimizations.hlo.pb")).read_bytes(), figures


def main(folder, *names):
    truth = {}
    for target in Target("cpu", jax.devices()), Target("h100", h100_devices()):
        for name in names or PROGRAMS:
            if built := PROGRAMS[name](target):
                data, truth[f"{name}.{target.name}"] = compile_with_figures(*built)
                Path(folder, f"{name}.{target.name}.hlo.pb.xz").write_bytes(lzma.compress(data))
    rows = (f" {json.dumps(name)}: {json.dumps(figures)}" for name, figures in truth.items())
    Path(folder, "truth.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")


main(*sys.argv[1:])

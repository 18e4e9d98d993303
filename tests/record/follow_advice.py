"""Follow each piece of advice that a CPU can show: python follow_advice.py [NAME...]

It needs TensorFlow, JAX, Keras, Flax, Grain, Orbax and costwire. Each case is a slow program, which
can also be built as the advice says. The case passes if `why` gives that advice for the slow
program, and the other is at least a tenth faster. `time.sleep` stands for work outside Python.
"""

import gc
import multiprocessing
import os
import queue
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grain
import jax
import jax.numpy as jnp
import keras
import numpy as np
import orbax.checkpoint as ocp
import tensorflow as tf
from flax import nnx

import costwire as cw
from costwire.analysis._causes import advice

AUTOTUNE, STEPS, LEAST_GAIN = tf.data.AUTOTUNE, 24, 1.1
CASES = {}


def case(text, profiler=jax.profiler.trace):
    return lambda build: CASES.setdefault(build.__name__, (build, text, profiler))


tf_case = partial(case, profiler=tf.profiler.experimental.Profile)


def work(value=0, seconds=0.01):
    time.sleep(seconds)
    return value


def tf_work(value):
    return tf.ensure_shape(tf.py_function(work, [value], value.dtype), value.shape)


def consuming(dataset):
    square = tf.function(lambda: tf.ones((300, 300)) @ tf.random.normal((300, 300)))
    iterator = iter(dataset.repeat())
    return lambda: [(next(iterator), square()) for _ in range(STEPS)]


@tf_case(advice.FOR_STAGES["map"])
def parallel_map(follows):
    options = tf.data.Options()
    options.experimental_optimization.map_parallelization = False
    calls = AUTOTUNE if follows else None
    return consuming(tf.data.Dataset.range(999).map(tf_work, calls).with_options(options))


@tf_case(advice.RAISE_PARALLELISM)
def fixed_parallelism(follows):
    return consuming(tf.data.Dataset.range(999).map(tf_work, AUTOTUNE if follows else 1))


@tf_case(advice.FOR_STAGES["parallel map"])
def cache(follows):
    def heavy(number):
        return tf.reduce_sum(tf.sin(tf.fill((1500, 1500), tf.cast(number, tf.float32))))

    dataset = tf.data.Dataset.range(8).map(heavy, AUTOTUNE)
    return consuming((dataset.cache() if follows else dataset).batch(2))


@tf_case(advice.FOR_STAGES["generator"])
def generator(follows):
    def elements():
        return range(999) if follows else map(work, range(999))

    spec = tf.TensorSpec((), tf.int64)
    dataset = tf.data.Dataset.from_generator(elements, output_signature=spec)
    return consuming(dataset.map(tf_work, AUTOTUNE) if follows else dataset)


@tf_case(advice.FOR_STAGES["filter"])
def slow_filter(follows):
    dataset = tf.data.Dataset.range(999)
    if follows:
        tested = dataset.map(lambda x: (x, tf_work(x) >= 0), AUTOTUNE)
        return consuming(tested.filter(lambda _, passes: passes))
    return consuming(dataset.filter(lambda x: tf_work(x) >= 0))


def record_files():
    """Unzipping them takes the time."""
    path = os.path.join(tempfile.mkdtemp(), "records")
    with tf.io.TFRecordWriter(path, "GZIP") as writer:
        for _ in range(8):
            writer.write(np.random.default_rng(0).integers(0, 16, 2 * 10**6, "u1").tobytes())
    return tf.data.Dataset.from_tensors(path).repeat(), partial(
        tf.data.TFRecordDataset, compression_type="GZIP"
    )


@tf_case(advice.FOR_STAGES["file"])
def interleave(follows):
    paths, read = record_files()
    return consuming(
        paths.interleave(read, num_parallel_calls=AUTOTUNE) if follows else paths.flat_map(read)
    )


@tf_case(advice.KEEP_ITERATOR[advice.ANY])
def keep_iterator(follows):
    dataset = tf.data.Dataset.range(999).map(tf.square, AUTOTUNE).batch(2).prefetch(1).repeat()
    step, kept = tf.function(tf.square), iter(dataset)
    return lambda: [step(next(kept if follows else iter(dataset))) for _ in range(STEPS)]


@tf_case(advice.RECOMPILE["tensorflow"])
def retracing(follows):
    def loop():
        scale = tf.function(lambda x, factor: x * factor)
        return [
            scale(tf.ones(8), tf.constant(n) if follows else n)
            for n in np.arange(STEPS * 1.0, dtype="f").tolist()
        ]

    return loop


def many_ops(library, x):
    for _ in range(200):
        x = library.tanh(x) * 1.5
    return x


@tf_case(advice.COMPILE_THE_STEP["tensorflow"])
def eager_tensorflow(follows):
    step, x = (tf.function if follows else partial)(partial(many_ops, tf)), tf.ones(8)
    return lambda: [step(x) for _ in range(STEPS)]


@tf_case(advice.FUSE_OPS)
def fuse(follows):
    @tf.function(jit_compile=follows)
    def step(x):
        for _ in tf.range(300):
            x = tf.tanh(x @ x) * 1.5
        return x

    x = tf.ones((4, 4))
    return lambda: [step(x) for _ in range(STEPS)]


@tf_case(advice.FOR_OVERHEADS["logging"][advice.ANY])
def summaries(follows):
    writer, values = tf.summary.create_file_writer(tempfile.mkdtemp()), tf.random.normal((10**6,))

    @tf.function
    def step(x, logs):
        if logs:
            tf.raw_ops.WriteHistogramSummary(writer=writer._resource, step=0, tag="x", values=x)
        return tf.tanh(x)

    return lambda: [step(values, n == 0 or not follows) for n in range(STEPS)]


@tf_case(advice.FOR_OVERHEADS["casts"][advice.ANY])
def casts(follows):
    table = tf.ones((2000, 2000), tf.float32 if follows else tf.float64)
    step = tf.function(lambda table: tf.reduce_sum(tf.cast(table, tf.float32), 0))
    return lambda: [step(table) for _ in range(STEPS)]


@tf_case(advice.FOR_OVERHEADS["transposes"][advice.ANY])
def transposes(follows):
    images, order = tf.ones((160, 160, 160)), (0, 1, 2) if follows else (2, 1, 0)
    step = tf.function(lambda images: tf.argmax(tf.transpose(images, order)[:, 0]))
    return lambda: [step(images) for _ in range(STEPS)]


def square(x):
    return jnp.tanh(x @ x)


MATRIX, jax_step = jnp.ones((600, 600)), jax.jit(square)


def stepping(batches):
    return [jax_step(MATRIX).block_until_ready() for _ in zip(range(STEPS), batches)]


@case(advice.FOR_STAGES["threaded loader"])
def grain_threads(follows):
    options = grain.ReadOptions(num_threads=8 if follows else 0, prefetch_buffer_size=8 * follows)
    return lambda: stepping(grain.MapDataset.range(STEPS).map(work).to_iter_dataset(options))


@case(advice.MORE_LOADERS)
def more_loaders(follows):
    def loop():
        ready, threads = queue.Queue(), 4 if follows else 1
        for _ in range(threads):
            threading.Thread(
                target=lambda: [ready.put(work(0, 0.03)) for _ in range(STEPS // threads)]
            ).start()
        stepping(iter(ready.get, None))

    return loop


class Batches:
    def __next__(self):
        return work()


@case(advice.LOAD_AHEAD)
def load_ahead(follows):
    def loop():
        batches, ready = Batches(), queue.Queue()
        if follows:
            threading.Thread(
                target=lambda: [ready.put(next(batches)) for _ in range(STEPS)]
            ).start()
        stepping(iter(ready.get if follows else batches.__next__, None))

    return loop


@tf_case(advice.KERAS_GENERATOR)
def keras_workers(follows):
    class Dataset(keras.utils.PyDataset):
        def __init__(self):
            super().__init__(workers=4 if follows else 1)

        def __len__(self):
            return STEPS

        def __getitem__(self, index):
            return work((np.ones((4, 8), "f"), np.ones((4, 1), "f")))

    model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    return lambda: model.fit(Dataset(), verbose=0)


@case(advice.OVERLAP_PYTHON)
def overlap_python(follows):
    def loop():
        with ThreadPoolExecutor() as pool:
            stepping(pool.submit(work) if follows else work() for _ in range(STEPS))

    return loop


@case(advice.LESS_OFTEN)
def less_often(follows):
    every = 12 if follows else 3
    return lambda: stepping(n % every or work(0, 0.03) for n in range(STEPS))


@case(advice.CALL_BACK_LESS)
def callbacks(follows):
    @jax.jit
    def step(x, number):
        calls_back = number % 8 == 0 if follows else True
        jax.lax.cond(calls_back, lambda: jax.debug.callback(work, x[0, 0]), lambda: None)
        return square(x)

    return lambda: [step(MATRIX, n).block_until_ready() for n in range(STEPS)]


@case(advice.SAME_SHAPE.format("x"))
def recompiling(follows):
    def loop():
        step = jax.jit(lambda x: jnp.tanh(x).sum())
        sizes = [STEPS] * STEPS if follows else range(1, STEPS + 1)
        return [step(np.ones(size)).block_until_ready() for size in sizes]

    return loop


@case("with jax.jit")
def eager_jax(follows):
    step, x = (jax.jit if follows else partial)(partial(many_ops, jnp)), jnp.ones(8)
    return lambda: [step(x).block_until_ready() for _ in range(STEPS)]


@case(advice.SAME_DTYPE.format("x"))
def dtypes(follows):
    def loop():
        step = jax.jit(lambda x: jnp.tanh(x).sum())
        kinds = ["f4"] * 5 if follows else ["f4", "f2", "i4", "i2", "u1"]
        return [step(np.ones(8, kind)).block_until_ready() for kind in kinds]

    return loop


@case(advice.SAME_PARAMETERS["jax"])
def static_argument(follows):
    def loop():
        step = jax.jit(lambda x, rate: x * rate, static_argnums=() if follows else 1)
        return [step(MATRIX, rate / 8).block_until_ready() for rate in range(2, 8)]

    return loop


@case(advice.FEWER_ARGUMENTS[advice.ANY])
def stacking(follows):
    step = jax.jit(partial(jax.tree.map, jnp.negative))
    params = jnp.ones((400, 4)) if follows else [jnp.ones(4) + n for n in range(400)]
    return lambda: [jax.block_until_ready(step(params)) for _ in range(STEPS)]


@case(advice.COLLECT_LESS)
def collecting(follows):
    def loop():
        kept = []
        if follows:
            gc.disable()
        stepping(kept.append([[[n]] for n in range(50_000)]) for _ in range(STEPS))
        gc.enable()

    return loop


@case(advice.COLLECT_LESS_OFTEN)
def explicit_collecting(follows):
    return lambda: stepping((follows and n) or gc.collect() for n in range(6))


def count_words(done):
    while not done.is_set():
        sum(n % 7 for n in range(50_000))


@case(advice.OTHER_PROCESS.format("count_words"))
def interpreter(follows):
    def loop():
        done = (multiprocessing if follows else threading).Event()
        start = multiprocessing.Process if follows else threading.Thread
        (worker := start(target=count_words, args=(done,))).start()
        stepping(range(STEPS))
        done.set()
        worker.join()

    return loop


@case(advice.SHORTER_LOCK.format("flush"))
def lock(follows):
    held, done = threading.Lock(), threading.Event()

    def flush():
        with held:
            time.sleep(0 if follows else 0.05)
        if follows:
            time.sleep(0.05)

    def log():
        with held:
            pass

    def keep_flushing():
        while not done.wait(0.005):
            flush()

    def loop():
        done.clear()
        threading.Thread(target=keep_flushing).start()
        stepping(log() for _ in range(STEPS))
        done.set()

    return loop


@case(advice.LARGER_POOL)
def pool(follows):
    def loop():
        with ThreadPoolExecutor(4 if follows else 1) as workers:
            stepping(workers.map(partial(work, seconds=0.03), range(STEPS)))

    return loop


@case(advice.SAVE_ASYNCHRONOUSLY)
def checkpoints(follows):
    saver = (ocp.AsyncCheckpointer if follows else ocp.Checkpointer)(
        ocp.StandardCheckpointHandler()
    )
    state = {"w": jnp.asarray(np.random.default_rng(0).random((4000, 4000), "f"))}

    def loop():
        folder = tempfile.mkdtemp()
        for epoch in range(2):
            saver.save(f"{folder}/{epoch}", state)
            stepping(work(0, 0.02) for _ in range(STEPS))  # as on an accelerator, a core stays free

    return loop


@tf_case(advice.KEEP_ITERATOR["keras"])
def predict_in_a_loop(follows):
    model, x = keras.Sequential([keras.Input((8,)), keras.layers.Dense(1)]), np.ones((4, 8), "f")
    predict = model.predict_on_batch if follows else partial(model.predict, verbose=0)
    return lambda: [predict(x) for _ in range(6)]


@case(advice.FEWER_CALLS["jax"])
def fewer_calls(follows):
    def step(params):
        return [param * 0.5 + params[0] for param in params]

    def ten_steps(params):
        return jax.lax.scan(lambda params, _: (step(params), None), params, length=10)[0]

    call, params = jax.jit(ten_steps if follows else step), [jnp.ones(4)] * 50
    return lambda: jax.block_until_ready([call(params) for _ in range(20 if follows else 200)])


@case(advice.FEWER_CALLS["nnx"])
def split_once(follows):
    model = nnx.Sequential(*[nnx.Linear(8, 8, rngs=nnx.Rngs(0)) for _ in range(30)])
    (graph, state), x = nnx.split(model), jnp.ones(8)
    step = partial(nnx.jit(lambda model: model(x)), model)
    if follows:
        step = partial(jax.jit(lambda state: nnx.merge(graph, state)(x)), state)
    return lambda: [step().block_until_ready() for _ in range(STEPS)]


@tf_case(advice.FEWER_CALLS["keras"])
def steps_per_execution(follows):
    model = keras.Sequential([keras.Input((8,)), *(keras.layers.Dense(1) for _ in range(20))])
    model.compile("sgd", "mse", steps_per_execution=20 if follows else 1)
    x = np.ones((400, 8), "f")
    return lambda: model.fit(x, x[:, :1], batch_size=1, verbose=0)


@case(advice.FOR_OVERHEADS["copies"]["jax"])
def donation(follows):
    step = jax.jit(lambda table, n: table.at[n].set(1.0), donate_argnums=0 if follows else ())

    def loop():
        table = jnp.zeros((2000, 2000))
        for number in range(STEPS):
            table = step(table, number).block_until_ready()

    return loop


@case(advice.FOR_OVERHEADS["recomputation"]["jax"])
def recomputation(follows):
    layer = (partial if follows else jax.checkpoint)(lambda x, w: (jnp.tanh(x @ w), None))
    step = jax.jit(jax.grad(lambda weights: jax.lax.scan(layer, MATRIX, weights)[0].sum()))
    weights = jnp.ones((3, 600, 600))
    return lambda: [step(weights).block_until_ready() for _ in range(6)]


@case(advice.USE_32_BITS)
def narrow_numbers(follows):
    dtype = "float32" if follows else "bfloat16"
    table, row = jnp.ones((3000, 3000), dtype), jnp.ones((4, 3000), dtype)
    step = jax.jit(jnp.matmul)
    return lambda: [step(row, table).block_until_ready() for _ in range(STEPS)]


def best_time(loop):
    def once():
        start = time.perf_counter()
        loop()
        return time.perf_counter() - start

    return min(once() for _ in range(5))


def passes(name, build, text, profiler):
    slow = build(False)
    slow_time = best_time(slow)
    with tempfile.TemporaryDirectory() as logs:
        with profiler(logs):
            slow()
        findings = cw.analysis.why(logs).findings
    is_given, gain = any(text in own.advice for own in findings), slow_time / best_time(build(True))
    print(f"{name}: {gain:.2f} times as fast", "" if is_given else f"NOT ADVISED: {findings}")
    return is_given and gain >= LEAST_GAIN


if __name__ == "__main__":
    sys.exit(not all([passes(name, *CASES[name]) for name in sys.argv[1:] or CASES]))  # noqa: C419

"""Record JAX runs with planted causes: python with_jax.py FOLDER [NAME...]

The profiler has its default options, so the Python tracer is on.
"""

import time

import jax
import jax.numpy as jnp
import numpy as np
from timing import STEPS, record_all, timed

jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")

WIDTH = 512
WEIGHTS = jax.random.normal(jax.random.key(0), (WIDTH, WIDTH)) / WIDTH
BATCH = jnp.ones((1024, WIDTH))


def loss(weights, batch):
    with jax.named_scope("encoder"):
        hidden = jnp.tanh(batch @ weights)
    with jax.named_scope("head"):
        return jnp.mean(jnp.tanh(hidden @ weights))


def compiled(is_warm=True):
    @jax.jit
    def update(weights, batch):
        return weights - 0.01 * jax.grad(loss)(weights, batch)

    if is_warm:
        update(WEIGHTS, BATCH).block_until_ready()
    return update


def marked(step):
    def loop():
        for number in range(STEPS):
            with jax.profiler.StepTraceAnnotation("train", step_num=number):
                jax.block_until_ready(step(number))

    return loop


def load_batch():
    time.sleep(0.05)
    return BATCH


def jax_plain():
    update = compiled()
    return marked(lambda _: update(WEIGHTS, BATCH)), {"causes": {}}


def jax_warm_up():
    update = compiled(is_warm=False)
    planted = {"causes": {"compile": "update"}, "compiled_in": [0]}
    return marked(lambda _: update(WEIGHTS, BATCH)), planted


def jax_stall_and_recompile():
    update, shorter = compiled(), {number: BATCH[:-number] for number in (3, 6)}

    def step(number):
        with timed("host"):
            batch = load_batch()
        with timed("compile" if number in shorter else "dispatch"):
            return update(WEIGHTS, shorter.get(number, batch))

    planted = {"causes": {"host": "load_batch", "compile": "update"}, "compiled_in": [3, 6]}
    return marked(step), planted


def jax_unmarked_stall():
    update = compiled()

    def loop():
        for _ in range(STEPS):
            with timed("host"):
                batch = load_batch()
            update(WEIGHTS, batch).block_until_ready()

    return loop, {"causes": {"host": "load_batch"}}


def jax_op_by_op():
    def step(_):
        x = small
        for _ in range(15):
            x = jnp.tanh(x * 1.01 + 0.5)
        return x

    small = jnp.ones(16)
    step(0)
    return marked(step), {"causes": {"dispatch": "step"}}


def jax_read_back():
    """Each step waits for its result, so the device idles while the next batch is loaded."""
    evaluate = jax.jit(loss)
    float(evaluate(WEIGHTS, BATCH))

    def step(_):
        with timed("host"):
            batch = load_batch()
        return float(evaluate(WEIGHTS, batch))

    return marked(step), {"causes": {"host": "load_batch"}}


def jax_numpy_batch():
    """A large batch in a layout that has to be copied, and little to compute."""
    total, batch = jax.jit(jnp.sum), np.ones((4096, 2048), np.float32).T
    total(batch).block_until_ready()
    return marked(lambda _: total(batch)), {"causes": {"transfer": "DevicePut"}}


if __name__ == "__main__":
    scenarios = [jax_plain, jax_warm_up, jax_stall_and_recompile, jax_unmarked_stall]
    record_all([*scenarios, jax_op_by_op, jax_read_back, jax_numpy_batch], jax.profiler.trace)

"""Record a small Flax model with the profiler's defaults: python record_nnx.py FILE

Most of such a profile is Python frames. It needs JAX, Flax and Optax.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import optax
from flax import nnx

STEPS = 1200


class Model(nnx.Module):
    def __init__(self, rngs):
        self.hidden, self.head = nnx.Linear(32, 64, rngs=rngs), nnx.Linear(64, 1, rngs=rngs)

    def __call__(self, x):
        return self.head(nnx.relu(self.hidden(x)))


@nnx.jit
def train(model, optimizer, x):
    loss, gradients = nnx.value_and_grad(lambda model: (model(x) ** 2).mean())(model)
    optimizer.update(model, gradients)
    return loss


def main(steps):
    for number in range(steps):
        with jax.profiler.StepTraceAnnotation("train", step_num=number):
            train(model, optimizer, batch).block_until_ready()


model, batch = Model(nnx.Rngs(0)), jnp.ones((64, 32))
optimizer = nnx.Optimizer(model, optax.adam(1e-3), wrt=nnx.Param)
main(1)
with tempfile.TemporaryDirectory() as logs:
    with jax.profiler.trace(logs):
        main(STEPS)
    shutil.copy(next(Path(logs).rglob("*.xplane.pb")), sys.argv[1])

"""The workloads in JAX, in the layouts that it prefers: kernels as (in, out) and images channel last."""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import optax

from benchmarks import models
from benchmarks.workloads import MOMENTUM, WORKLOADS, Problem

Tree: TypeAlias = dict[str, Any]
ACTIVATIONS = {"ReLU": jax.nn.relu, "Tanh": jnp.tanh, "Sigmoid": jax.nn.sigmoid}
TABLES = {"embedding": ("0.weight",), "transformer": ("tokens.weight", "positions")}


def _linear(p: Tree, layer: object, x: Any) -> Any:
    return x @ p[f"{layer}.weight"] + p[f"{layer}.bias"]


def _mlp(p: Tree, x: Any, activation: Any, first: int = 0) -> Any:
    x = _linear(p, first, x)
    return _mlp(p, activation(x), activation, first + 2) if f"{first + 2}.weight" in p else x


def _scaled(p: Tree, layer: object, x: Any, mean: Any, variance: Any) -> Any:
    return (x - mean) * jax.lax.rsqrt(variance + 1e-5) * p[f"{layer}.weight"] + p[f"{layer}.bias"]


def _regularised(p: Tree, x: Any, state: Tree) -> tuple[Any, Tree]:
    key, *keys = jax.random.split(state["key"], 3)
    running = []
    for layer, mask_key, before in zip((0, 4), keys, state["running"]):
        x = x @ p[f"{layer}.weight"]
        mean, variance = x.mean(0), x.var(0)
        running.append(0.9 * before + 0.1 * jnp.stack([mean, variance * len(x) / (len(x) - 1)]))
        x = jax.nn.relu(_scaled(p, layer + 1, x, mean, variance))
        x = jnp.where(
            jax.random.bernoulli(mask_key, 1 - models.DROPOUT, x.shape), x / (1 - models.DROPOUT), 0
        )
    return _linear(p, 8, x), {"key": key, "running": running}


def _lenet(p: Tree, x: Any) -> Any:
    for layer, padding in ((0, "SAME"), (3, "VALID")):
        layout = ("NHWC", "HWIO", "NHWC")
        x = jax.lax.conv_general_dilated(x, p[f"{layer}.weight"], (1, 1), padding, dimension_numbers=layout)
        batch, height, width, channels = x.shape
        x = jax.nn.relu(x + p[f"{layer}.bias"]).reshape(batch, height // 2, 2, width // 2, 2, channels)
        x = x.max((2, 4))
    return _mlp(p, x.transpose(0, 3, 1, 2).reshape(len(x), -1), jax.nn.relu, 7)


def _transformer(p: Tree, tokens: Any) -> Any:
    def norm(layer: str, x: Any) -> Any:
        return _scaled(p, layer, x, x.mean(-1, keepdims=True), x.var(-1, keepdims=True))

    x = p["tokens.weight"][tokens] + p["positions"]
    for block in (f"blocks.{i}" for i in range(models.BLOCKS)):
        parts = jnp.split(_linear(p, f"{block}.qkv", norm(f"{block}.norm1", x)), 3, axis=2)
        q, k, v = (part.reshape(*tokens.shape, models.HEADS, -1) for part in parts)
        mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True)
        x = x + _linear(p, f"{block}.project", mixed.reshape(x.shape))
        hidden = jax.nn.gelu(_linear(p, f"{block}.mlp.0", norm(f"{block}.norm2", x)), approximate=False)
        x = x + _linear(p, f"{block}.mlp.2", hidden)
    return _linear(p, "head", norm("norm", x)).reshape(-1, models.VOCABULARY)


def _scalars(p: Tree, points: Any) -> Any:
    weights = [p[f"w{i}"] for i in range(len(p))]
    return jnp.stack([models.neurons(weights, point, jnp.tanh) for point in points])


def _forward(name: str, p: Tree, x: Any, state: Tree) -> tuple[Any, Tree]:
    activation = ACTIVATIONS[WORKLOADS[name].activation]
    if name == "dropout-batchnorm":
        return _regularised(p, x, state)
    if name == "embedding":
        return _mlp(p, p["0.weight"][x].reshape(len(x), -1), activation, 2), state
    special = {"lenet": _lenet, "transformer": _transformer, "scalars": _scalars}
    return special[name](p, x) if name in special else _mlp(p, x, activation), state


def jitted_step(name: str, problem: Problem) -> Callable[[], float]:
    """The whole step as one jitted function, which is given its old parameters and state to overwrite."""
    workload = WORKLOADS[name]
    optimizer = optax.adam(workload.lr) if workload.optimizer == "Adam" else optax.sgd(workload.lr, MOMENTUM)

    def objective(p: Tree, state: Tree, x: Any, y: Any) -> tuple[Any, Tree]:
        out, state = _forward(name, p, x, state)
        if workload.loss == "mse_loss":
            return jnp.mean((out - y) ** 2), state
        return optax.softmax_cross_entropy_with_integer_labels(out, y).mean(), state

    def update(carried: tuple[Tree, Any, Tree], x: Any, y: Any) -> tuple[Any, Any]:
        p, moments, state = carried
        (loss, state), grads = jax.value_and_grad(objective, has_aux=True)(p, state, x, y)
        changes, moments = optimizer.update(grads, moments)
        return (optax.apply_updates(p, changes), moments, state), loss

    p = {
        key: jnp.array(w.transpose(2, 3, 1, 0) if w.ndim == 4 else w if key in TABLES.get(name, ()) else w.T)
        for key, w in problem.weights.items()
    }
    state = {}
    if name == "dropout-batchnorm":
        fresh = [jnp.stack([p[f"{layer}.bias"], p[f"{layer}.weight"]]) for layer in (1, 5)]  # zeros and ones
        state = {"key": jax.random.key(0), "running": fresh}
    x = jnp.array(problem.x.transpose(0, 2, 3, 1) if problem.x.ndim == 4 else problem.x)
    y, carried, jitted = (
        jnp.array(problem.y),
        (p, optimizer.init(p), state),
        jax.jit(update, donate_argnums=0),
    )

    def step() -> float:
        nonlocal carried
        carried, loss = jitted(carried, x, y)
        return float(loss)

    return step

"""The floors of an MLP's step: NumPy with no autograd, and the matrix products alone."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.workloads import Problem, Workload
from tinygrad_edu.backend import devices, routing, xp


def numpy_step(workload: Workload, problem: Problem) -> Callable[[], float]:
    """ReLU layers, cross-entropy and Adam, with derivatives written out and parameters in one buffer."""
    shapes = [array.shape for array in problem.weights.values()]
    ends = np.cumsum([array.size for array in problem.weights.values()])
    flat = np.concatenate([array.ravel() for array in problem.weights.values()])
    grad, mean, square, scratch = (np.zeros_like(flat) for _ in range(4))

    def layers(buffer: Any) -> list[tuple[Any, Any]]:
        parts = [part.reshape(shape) for part, shape in zip(np.split(buffer, ends[:-1]), shapes)]
        return list(zip(parts[::2], parts[1::2]))

    parameters, gradients = layers(flat), layers(grad)
    batch = len(problem.x)
    labelled, ones, steps = (problem.y, np.arange(batch)), np.ones(batch, np.float32), 0

    def step() -> float:
        nonlocal steps
        values = [problem.x]
        for weight, bias in parameters:
            if len(values) > 1:
                values[-1].clip(0, np.inf, out=values[-1])
            values.append(values[-1] @ weight.T)
            values[-1] += bias
        logits = values.pop().T.copy()  # a row for each class, since NumPy is slow on short rows
        logits -= logits.max(0)
        chances = np.exp(logits)
        totals = chances.sum(0)
        loss = (np.log(totals).sum() - logits[labelled].sum()) / batch
        chances /= totals * batch
        chances[labelled] -= 1 / batch
        delta = chances.T
        for (weight, _), (weight_grad, bias_grad) in zip(parameters[::-1], gradients[::-1]):
            inputs = values.pop()
            np.matmul(delta.T, inputs, out=weight_grad)
            np.matmul(ones, delta, out=bias_grad)
            if values:
                delta = delta @ weight
                delta *= inputs > 0
        steps += 1
        for average, value, rate in ((mean, grad, 0.1), (square, np.square(grad, out=scratch), 0.001)):
            change = value - average
            change *= rate
            average += change
        correction = (1 - 0.999**steps) ** 0.5
        update = np.sqrt(square, out=scratch)
        update += 1e-8 * correction
        np.divide(mean, update, out=update)
        update *= workload.lr * correction / (1 - 0.9**steps)
        np.subtract(flat, update, out=flat)
        return float(loss)

    return step


def bare_matmuls(problem: Problem, device: str) -> Callable[[], None]:
    """Each layer's product forward and its two backward, into buffers. The batch needs no gradient."""
    where, rng = devices.resolve(device), np.random.default_rng(0)

    def array(*shape: int) -> Any:
        return xp.upload(rng.standard_normal(shape, np.float32), where)

    products = []
    for layer, (outputs, inputs) in enumerate(w.shape for w in problem.weights.values() if w.ndim == 2):
        x, delta, weight = (
            array(len(problem.x), inputs),
            array(len(problem.x), outputs),
            array(outputs, inputs),
        )
        products += [(x, weight.T), (delta.T, x), *([(delta, weight)] if layer else [])]
    matmul = np.matmul if device == "cpu" else routing.gpu().matmul
    calls = [(a, b, matmul(a, b)) for a, b in products]

    def step() -> None:
        for a, b, out in calls:
            matmul(a, b, out)
        if device != "cpu":
            routing.gpu().synchronize()

    return step

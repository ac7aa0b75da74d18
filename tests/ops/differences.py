"""Finite differences along random directions. This owes nothing to `gradcheck`, and is much quicker."""

import numpy as np
import pytest

import tinygrad_edu as torch
from tinygrad_edu.autograd import grad

STEP = 1e-6


def as_tuple(result):
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def leaves(arrays):
    return [torch.tensor(np.asarray(array), requires_grad=True) for array in arrays]


def pulled_back(function, xs, weights, create_graph=False):
    total = sum((y * w).sum() for y, w in zip(as_tuple(function(*xs)), weights, strict=True))
    return grad(total, xs, create_graph=create_graph, materialize_grads=True)


def check(function, arrays, rng, order=2):
    """Assert that the derivatives of `function` at `arrays`, up to `order`, are what its values imply."""
    xs = leaves(arrays)
    weights = [rng.normal(size=y.shape) for y in as_tuple(function(*xs))]

    def value(at):
        ys = as_tuple(function(*leaves(at)))
        return sum((y.detach().cpu().numpy() * w).sum() for y, w in zip(ys, weights))

    for i, g in enumerate(pulled_back(function, xs, leaves(weights))):
        assert (g.shape, g.dtype, g.device) == (xs[i].shape, xs[i].dtype, xs[i].device)
        direction = rng.normal(size=g.shape)
        above, below = (
            value([*arrays[:i], arrays[i] + step * direction, *arrays[i + 1 :]]) for step in (STEP, -STEP)
        )
        rounding = 1e-7 * (1 + abs(above))
        expected = pytest.approx((above - below) / (2 * STEP), rel=1e-5, abs=rounding)
        assert (g.cpu().numpy() * direction).sum() == expected, f"input {i}, {order - 1} orders to go"
    if order > 1:  # the backward pass is a function too, of the inputs and of the upstream gradients
        count = len(arrays)
        check(
            lambda *t: pulled_back(function, t[:count], t[count:], True), [*arrays, *weights], rng, order - 1
        )

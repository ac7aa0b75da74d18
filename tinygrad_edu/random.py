"""Tensors of random numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Unpack

from tinygrad_edu.backend import Array, devices, dtypes, xp
from tinygrad_edu.backend.dtypes import NumpyDType
from tinygrad_edu.backend.generator import Generator, default_generator
from tinygrad_edu.creation import Options, create, like, shape_of
from tinygrad_edu.errors import ShapeError
from tinygrad_edu.ops.inplace import draw
from tinygrad_edu.tensor import Tensor


def manual_seed(seed: int) -> Generator:
    """Restart the random numbers of every device, so that a run can be repeated."""
    return default_generator.manual_seed(seed)


def initial_seed() -> int:
    """The seed that the random numbers started from."""
    return default_generator.initial_seed()


def rand(
    *sizes: Any,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Draws from the uniform distribution on [0, 1)."""
    shape = shape_of(sizes, size)
    return create(
        lambda dtype, device: draw(xp.uniform, generator, shape, dtype, device), dtypes.default, options
    )


def randn(
    *sizes: Any,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Draws from the standard normal distribution."""
    shape = shape_of(sizes, size)
    return create(
        lambda dtype, device: draw(xp.normal, generator, shape, dtype, device), dtypes.default, options
    )


def randint(
    low: int = 0,
    high: Any = None,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Integers from [low, high): `randint(low, high, size)` or `randint(high, size)`."""
    if size is None:
        low, high, size = 0, low, high
    elif high is None:
        low, high = 0, low
    if not isinstance(size, Sequence):
        raise TypeError("randint needs a shape as its last argument, as in randint(0, 10, (3,)).")
    if low >= high:
        raise RuntimeError(f"randint needs low < high, but got {low} and {high}.")
    shape = shape_of((size,))

    def make(dtype: NumpyDType, device: devices.device) -> Array:
        values = xp.integers(generator or default_generator, int(low), int(high), shape, device)
        return values if dtype == dtypes.INT64 else xp.astype(values, dtype)

    return create(make, dtypes.INT64, options)


def randperm(n: int, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """The integers from 0 to n - 1 in random order."""
    (count,) = shape_of((n,))

    def make(dtype: NumpyDType, device: devices.device) -> Array:
        return xp.astype(xp.permutation(generator or default_generator, count, device), dtype)

    return create(make, dtypes.INT64, options)


def rand_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """Uniform draws with the shape, dtype and device of `input`."""
    return rand(input.shape, **like(input, options))


def randn_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """Normal draws with the shape, dtype and device of `input`."""
    return randn(input.shape, **like(input, options))


def randint_like(input: Tensor, low: int = 0, high: int | None = None, **options: Unpack[Options]) -> Tensor:
    """Random integers with the shape, dtype and device of `input`."""
    return randint(low, high, input.shape, **like(input, options))


def normal(
    mean: float | Tensor = 0.0,
    std: float | Tensor = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Normal draws: `size` of them, or one for each element of `mean` and `std`. They have no gradient."""
    mean, std = (t.detach() if isinstance(t, Tensor) else t for t in (mean, std))
    _require(std >= 0, "normal needs std >= 0.")
    if isinstance(both := mean + std, Tensor):
        size, options = size or both.shape, like(both, options)
    if size is None:
        raise TypeError("normal needs a size when mean and std are numbers, as in normal(0, 1, size=(3,)).")
    out = randn(size, generator=generator, **options)
    out.detach().mul_(std).add_(mean)
    return out


def bernoulli(input: Tensor, p: float | None = None, *, generator: Generator | None = None) -> Tensor:
    """1 with the probability in each element (or with probability `p`), and otherwise 0."""
    chance = input.detach() if p is None else p
    _require((chance >= 0) & (chance <= 1), "bernoulli needs probabilities between 0 and 1.")
    return (rand(input.shape, generator=generator, device=input.device) < chance).to(input.dtype)


def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Draw indices, each with a chance in proportion to its weight in `input` (or in each of its rows)."""
    if input.ndim not in (1, 2) or not input.is_floating_point():
        raise ShapeError(
            f"multinomial takes a vector or matrix of floats, not {input.dtype} {tuple(input.shape)}."
        )
    classes, weights = input.shape[-1], input.detach().double()
    if num_samples < 1 or (num_samples > classes and not replacement):
        raise RuntimeError(
            f"multinomial cannot draw {num_samples} of {classes} with replacement={replacement}."
        )
    running = weights.cumsum(-1)
    total = running[..., -1:]
    valid = (weights.amin(-1, True) >= 0) & (total > 0) & (total < math.inf)
    _require(valid, "multinomial needs weights that are finite, not negative, and not all zero.")
    if not replacement and num_samples > 1:
        # Each class gets an exponential waiting time, at the rate of its weight. The earliest are drawn.
        waits = -(1 - rand(weights.shape, generator=generator, **like(weights, {}))).log() / weights
        return waits.topk(num_samples, largest=False).indices
    darts = rand(*weights.shape[:-1], num_samples, generator=generator, **like(weights, {})) * total
    if darts.numel() * classes <= 2**16:
        return (running.unsqueeze(-2) <= darts.unsqueeze(-1)).sum(-1)
    found = darts.long().zero_()  # a binary search, for all the darts at once
    for bit in reversed(range(classes.bit_length())):
        further = (found + 2**bit).clamp(max=classes)
        found = further.where(running._gather("gather", -1, further - 1) <= darts, found)
    return found


def _require(condition: bool | Tensor, message: str) -> None:
    """Raise unless `condition` holds everywhere, without waiting for the GPU."""
    if isinstance(condition, Tensor):
        xp.check_range(condition.array, 1, 2, message)
    elif not condition:
        raise RuntimeError(message)

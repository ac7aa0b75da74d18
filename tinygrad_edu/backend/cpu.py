"""The NumPy backend, with ways round the spots where NumPy is slow."""

import contextvars
import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_edu.backend import Array, Shape, devices, dtypes
from tinygrad_edu.backend.base import Backend, in_c_order, out_of_range
from tinygrad_edu.backend.dtypes import NumpyDType
from tinygrad_edu.backend.generator import Generator

# glibc hands large blocks back to the system when they are freed, so each step would fault its activations
# in again. Freeing one big block raises that threshold (see M_MMAP_THRESHOLD in `man mallopt`).
np.empty(30 * 2**20, np.uint8)

# NumPy keeps its floating-point error settings in a context variable. Running in a copy of this context
# silences overflow and 0/0 for our calls alone, at a tenth of the cost of `np.errstate`.
QUIET = contextvars.Context()
QUIET.run(np.seterr, all="ignore")

# To broadcast, NumPy copies rows into a buffer if two fit. From about 400 elements on that is the slower way.
ARITHMETIC = QUIET.copy()
ARITHMETIC.run(np.setbufsize, 768)

# erf(x) = tanh(x P(x²)) to within 6e-8 on [-4, 4]: a minimax fit, constant term first.
ERF_POLYNOMIAL = (
    1.128379705469838, 0.10276548145123213, -1.84383679352835e-4, -6.257195833110668e-4,
    8.971259041016344e-5, -5.9856910900474514e-6, 1.5896024406415616e-7,
)  # fmt: skip
ERF_LIMIT = 4.25  # here the polynomial is still rising, and its tanh has reached 1

# On NumPy scalars an operator is ten times as fast as the ufunc of the same meaning.
OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}

_add_up: Callable[..., Array] = np.add.reduce
_BITS = {t.dtype: np.dtype(f"i{t.itemsize}") for t in dtypes.ALL}
_SMALL = 512  # below this many elements the plain NumPy call wins, whatever its loop
_FEW = 2**14  # and below this many, starting a call still counts
_SHORT = 64  # NumPy's reductions pay for each row, so rows shorter than this are slow
LONGEST_DOT = 2**16  # BLAS keeps a few running totals; past this length they lose to pairwise sums


@functools.lru_cache(maxsize=64)
def _ones(length: int, dtype: NumpyDType) -> Array:
    return np.ones(length, dtype)


@functools.lru_cache(maxsize=1024)
def around(shape: Shape, axes: Shape, keepdims: bool) -> tuple[int, int, int, Shape] | None:
    """Sizes before, along and after neighbouring `axes`, and the reduced shape. None if they have a gap."""
    if not axes or axes[-1] - axes[0] + 1 != len(axes):
        return None
    before, after = shape[: axes[0]], shape[axes[-1] + 1 :]
    reduced = (*before, *(1,) * (len(axes) if keepdims else 0), *after)
    return math.prod(before), math.prod(shape[axes[0] : axes[-1] + 1]), math.prod(after), reduced


@functools.lru_cache(maxsize=64)
def _summer(shape: Shape, dtype: NumpyDType, axes: Shape, keepdims: bool) -> Callable[[Array], Array] | None:
    """Sums a contiguous array by a product with ones, which BLAS does faster than NumPy's reduction."""
    sizes = around(shape, axes, keepdims)
    if dtype.char not in "fd" or sizes is None or sizes[1] < 2 or 0 in shape:
        return None
    before, along, after, reduced = sizes
    if along > LONGEST_DOT:  # first in rows, and then pairwise
        whole = before * after == 1 and along % 64 == 0
        return (lambda x: _add_up(x.reshape(-1, 64) @ _ones(64, dtype)).reshape(reduced)) if whole else None
    if before * after == 1 and along > _SMALL:
        return None  # NumPy's pairwise sum is more exact
    ones: np.ndarray[Any, Any] = _ones(along, dtype)
    if len(shape) <= 2 and axes == (0,) and not keepdims:
        return ones.dot
    if not reduced:
        return lambda x: x.ravel().dot(ones)
    if after == 1:
        return lambda x: x.reshape(before, along).dot(ones).reshape(reduced)
    return lambda x: (ones @ x.reshape(before, along, after)).reshape(reduced)


def within(x: Array, low: int, high: int) -> bool:
    """Whether low <= each < high."""
    # argmin and argmax take a fifth of the time of min and max on the usual few hundred labels.
    return not x.size or bool(low <= x.item(x.argmin()) <= x.item(x.argmax()) < high)


def reduces_by_columns(before: int, along: int, after: int) -> bool:
    """Whether to transpose many short rows before finding the extreme of each."""
    return after == 1 and 1 < along <= _SHORT and before > max(along, 16)


def clips_faster(x: Array, bound: Array) -> bool:
    """Whether to use `clip`, which unlike `maximum` is vectorised for a scalar bound."""
    return bool(bound.shape == () and x.size > 4 * _SMALL and x.dtype.kind == "f")


def _masked(bits: Array, mask: Array) -> Array:
    factors = mask.astype(bits.dtype)
    if factors.size > _FEW and bits.shape in ((), factors.shape) and factors.flags.c_contiguous:
        factors *= bits
        return factors
    return factors * bits


def _extreme(pick: Any, find: Callable[..., Array], x: Array, axes: Shape, keepdims: bool) -> Array:
    sizes = around(x.shape, axes, keepdims)
    if sizes and sizes[2] == 1 < sizes[0] and sizes[1] > 1:
        before, along, _, shape = sizes
        if before > 2 * _SHORT and along <= _SHORT // 2:
            return pick.reduce(x.reshape(before, along).T.copy(), 0).reshape(shape)
        if x.flags.c_contiguous:  # NumPy finds a row's extreme in a third of the time that it takes to reduce
            return x.take(find(x.reshape(before, along), 1) + _row_starts(before, along)).reshape(shape)
    return in_c_order(pick.reduce(x, axes, None, None, keepdims))


@functools.lru_cache(maxsize=16)
def _row_starts(rows: int, length: int) -> Array:
    return np.arange(0, rows * length, length)


def _running_sums(x: Array) -> Array | None:
    """`cumsum` along the last axis: in each block by a product with a triangle, and then from block to block.

    It is None if a sum is not finite, since 0 · ∞ would then spoil the sums before it.
    """
    *lead, length = x.shape
    block = 32
    whole = x if length % block == 0 else np.concatenate([x, np.zeros((*lead, -length % block), x.dtype)], -1)
    sums = (whole.reshape(-1, block) @ np.tri(block, dtype=x.dtype).T).reshape(*lead, -1, block)
    carried = sums[..., -1].cumsum(-1)
    if not np.isfinite(carried[..., -1]).all():
        return None
    sums[..., 1:, :] += carried[..., :-1, None]
    return in_c_order(sums.reshape(whole.shape)[..., :length])


class Cpu(Backend):
    """Runs on NumPy and its threaded BLAS."""

    device = devices.CPU

    def erf(self, x: Array) -> Array:
        if x.dtype == np.float64:
            return np.fromiter(map(math.erf, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)
        near = x.astype(np.float32, copy=False).clip(-ERF_LIMIT, ERF_LIMIT)
        square = near * near
        total = square * ERF_POLYNOMIAL[-1]
        for coefficient in ERF_POLYNOMIAL[-2:0:-1]:
            total += coefficient
            total *= square
        total += ERF_POLYNOMIAL[0]
        total *= near
        return np.tanh(total, total if total.ndim else None).astype(x.dtype, copy=False)

    def copy(self, x: Array) -> Array:
        if x.size < 8 * _SMALL or x.ndim < 2 or x.flags.c_contiguous:
            return x.copy()
        out = np.empty(x.shape, x.dtype)
        if x.strides[-1] == x.itemsize:  # with each row as one element, NumPy does not stop between rows
            row = np.dtype((np.void, x.shape[-1] * x.itemsize))
            out.view(row)[...] = x.view(row)
        elif x.ndim == 2 and x.strides[0] == x.itemsize and x.strides[1] % 1024 == 0:
            # Elements this far apart compete for the same lines of the cache, so take a few at a time.
            for start in range(0, x.shape[-1], 16):
                out[..., start : start + 16] = x[..., start : start + 16]
        else:
            out[...] = x
        return out

    def maximum(self, a: Array, b: Array, out: Array = None) -> Array:
        if a.size > _SMALL and clips_faster(a, b):
            return a.clip(b, a.dtype.type(np.inf), out=out)
        return np.maximum(a, b) if out is None else np.maximum(a, b, out=out)

    def minimum(self, a: Array, b: Array, out: Array = None) -> Array:
        if a.size > _SMALL and clips_faster(a, b):
            return a.clip(a.dtype.type(-np.inf), b, out=out)
        return np.minimum(a, b) if out is None else np.minimum(a, b, out=out)

    def keep(self, x: Array, mask: Array) -> Array:
        if type(mask) is np.bool_ and type(x) is not np.ndarray:
            return x if mask else type(x)(0)
        # np.where branches on each element. Multiplying the bits does not, and turns NaN into 0 as well.
        return _masked(x.view(_BITS[x.dtype]), mask).view(x.dtype)

    def where(self, mask: Array, a: Array, b: Array) -> Array:
        if mask.size < 8 * _SMALL:
            return np.where(mask, a, b)
        bits_a, bits_b = a.view(_BITS[a.dtype]), b.view(_BITS[b.dtype])
        chosen = _masked(bits_a ^ bits_b, mask)
        chosen ^= bits_b
        return chosen.view(a.dtype)

    def matmul(self, a: Array, b: Array, out: Array = None) -> Array:
        # `dot` would take a single element for a number, and let 0 · NaN be 0.
        if out is not None or not (a.ndim < 3 > b.ndim and a.size > 1 < b.size):
            return np.matmul(a, b, out)
        rows = len(a)
        if rows >= _SMALL >= b.size:  # BLAS takes up to three times as long for a thin transposed matrix
            b = np.ascontiguousarray(b)
        # `dot` starts in half the time, but clears its result first. `matmul` has no BLAS for outer products.
        return a.dot(b) if rows * b.shape[-1] < _FEW or len(b) == 1 else np.matmul(a, b)

    def sum(self, x: Array, axes: Shape, keepdims: bool) -> Array:
        if x.flags.c_contiguous and (summer := _summer(x.shape, x.dtype, axes, keepdims)):
            return summer(x)
        if x.dtype.char not in "fd":
            return in_c_order(super().sum(x, axes, keepdims))
        return in_c_order(_add_up(x, axes, None, None, keepdims))

    def max(self, x: Array, axes: Shape, keepdims: bool) -> Array:
        return _extreme(np.maximum, np.ndarray.argmax, x, axes, keepdims)

    def min(self, x: Array, axes: Shape, keepdims: bool) -> Array:
        return _extreme(np.minimum, np.ndarray.argmin, x, axes, keepdims)

    def cumsum(self, x: Array, axis: int) -> Array:
        if x.size < _FEW or x.dtype.char not in "fd":
            return super().cumsum(x, axis)
        if math.prod(x.shape[axis + 1 :]) >= 4 * _SHORT:  # NumPy would go down one column at a time
            total = x.copy()
            for above, row in itertools.pairwise(np.moveaxis(total, axis, 0)):
                row += above
            return total
        total = _running_sums(x) if axis == x.ndim - 1 and x.shape[axis] >= _SHORT else None
        return super().cumsum(x, axis) if total is None else total

    def argsort(self, x: Array, axis: int) -> Array:
        return x.argsort(axis, "stable")

    def top(self, x: Array, axis: int, k: int, largest: bool) -> Array:
        if x.size > _SMALL and x.dtype.kind == "f" and 0 < k <= min(x.shape[axis] // 8, 64):
            # Finding the extreme and striking it out, k times, beats a sort.
            rows, struck = np.moveaxis(x, axis, -1).copy(), -np.inf if largest else np.inf
            flat, found = rows.reshape(-1, x.shape[axis]), []
            each = np.arange(len(flat))
            for _ in range(k):
                found.append(flat.argmax(1) if largest else flat.argmin(1))
                if not np.isfinite(flat[each, found[-1]]).all():
                    break
                flat[each, found[-1]] = struck
            else:
                return np.moveaxis(np.stack(found, 1).reshape(*rows.shape[:-1], k), -1, axis).copy()
        return super().top(x, axis, k, largest)

    def full(self, shape: Shape, value: Array, _: devices.device) -> Array:
        if not value and math.copysign(1, value) > 0:
            return np.zeros(shape, value.dtype)
        array = np.empty(shape, value.dtype)
        array.fill(value)
        return array

    def strided(self, x: Array, shape: Shape, strides: Shape) -> Array:
        if x.flags.c_contiguous and x.size:  # in a fifth of the time of `as_strided`
            return np.ndarray(shape, x.dtype, x, 0, strides)
        return super().strided(x, shape, strides)

    def take(self, x: Array, *index: Any) -> Array:
        if len(index) == 1 and x.flags.c_contiguous:
            return x.take(index[0], 0)
        return super().take(x, *index)

    def add_at(self, x: Array, values: Array, *index: Any) -> None:
        if x.ndim == 1 and (not values.shape or values.shape == index[0].shape):
            return np.add.at(x, index[0].ravel(), values.ravel() if values.shape else values)
        if not x.flags.c_contiguous or x.size == 0 or any(type(part) is slice for part in index):
            return super().add_at(x, values, *index)
        # ufunc.at is fast in one dimension only. Whoever scatters here has gathered by this index before,
        # so it is in range, and wrapping only turns negative positions round.
        rows = np.ravel_multi_index(index, x.shape[: len(index)], mode="wrap")
        width = math.prod(x.shape[len(index) :])
        flat = rows if width == 1 else rows[..., None] * width + np.arange(width)
        values = np.broadcast_to(values, rows.shape + x.shape[len(index) :])
        return np.add.at(x.reshape(-1), flat.reshape(-1), values.reshape(-1))

    def start_stream(self, seed: int) -> Any:
        return np.random.Generator(np.random.SFC64(seed))

    def uniform(self, generator: Generator, shape: Shape, dtype: NumpyDType, device: devices.device) -> Array:
        count = math.prod(shape)
        if dtype != np.float32 or count < 4 * _SMALL:
            return super().uniform(generator, shape, dtype, device)
        # NumPy converts one float at a time. Two from each 64 bits, all at once, is twice as fast.
        bits = self.stream(generator).bit_generator.random_raw(-(-count // 2)).view(np.uint32)[:count]
        bits >>= 8
        floats = bits.view(np.int32).astype(np.float32).reshape(shape)
        floats *= np.float32(2**-24)
        return floats

    def permutation(self, generator: Generator, count: int, _: devices.device) -> Array:
        return self.stream(generator).permutation(count)

    def upload(self, host: Array, _: devices.device) -> Array:
        # An unpickled array has a dtype object of its own, which would fail every quick test with `is`.
        return np.asarray(host).astype(dtypes.public(host.dtype).dtype, order="C")

    def download(self, x: Array) -> Array:
        return x

    def check_range(self, x: Array, low: int, high: int, message: str) -> None:
        if not within(x, low, high):
            values = np.ravel(x)
            raise out_of_range(message, values[~((values >= low) & (values < high))][0])


cpu = Cpu(np)

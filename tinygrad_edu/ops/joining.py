"""Ops that join tensors, split them, or keep a part."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tinygrad_edu.backend import dtypes, positions, xp
from tinygrad_edu.errors import ShapeError, mismatch
from tinygrad_edu.graph import record
from tinygrad_edu.ops.arguments import Dims, axis, numpy_spelling, sizes
from tinygrad_edu.ops.operands import AnyTensor

if TYPE_CHECKING:
    from tinygrad_edu.tensor import Tensor


@numpy_spelling
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors end to end along an existing dimension."""
    parts = _one_dtype("cat", tensors)
    parts = [t for t in parts if t.array.shape != (0,)] or parts  # tensor([]) joins with any shape
    first = parts[0].array.shape
    if not first:
        raise ShapeError("cat cannot join 0-d tensors, which have no dimension to join along. Use stack.")
    d = axis(dim, len(first))
    for t in parts:
        shape = t.array.shape
        if len(shape) != len(first) or shape[:d] != first[:d] or shape[d + 1 :] != first[d + 1 :]:
            raise mismatch("cat", [first, shape], f"All sizes but that of dimension {d} must be equal.")
    lengths = [t.array.shape[d] for t in parts]
    starts = itertools.accumulate(lengths, initial=0)
    edges = [
        (t, lambda g, start=start, n=n: g.narrow(d, start, n)) for t, start, n in zip(parts, starts, lengths)
    ]
    return record("cat", xp.concatenate(d, *[t.array for t in parts]), *edges)


@numpy_spelling
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    parts = _one_dtype("stack", tensors)
    first = parts[0].array.shape
    for t in parts:
        if t.array.shape != first:
            raise mismatch("stack", [first, t.array.shape], "All tensors must have the same shape.")
    d = axis(dim, len(first) + 1)
    edges = [(t, lambda g, i=i: g.select(d, i)) for i, t in enumerate(parts)]
    # Joining along the next axis and splitting that gives the same order, with one reshape for all.
    arrays = [t.array if d < len(first) else xp.reshape(t.array, (*first, 1)) for t in parts]
    value = xp.reshape(xp.concatenate(d, *arrays), (*first[:d], len(parts), *first[d:]))
    return record("stack", value, *edges)


def _one_dtype(op: str, tensors: Sequence[Tensor]) -> list[Tensor]:
    if not isinstance(tensors, list | tuple) or not all(isinstance(t, AnyTensor) for t in tensors):
        raise TypeError(
            f"{op} takes a list or tuple of tensors, as in {op}([a, b]). Convert others with tensor()."
        )
    if not tensors:
        raise RuntimeError(f"{op} needs at least one tensor.")
    dtype = functools.reduce(dtypes.promote, {t.array.dtype for t in tensors})
    return [t if t.array.dtype is dtype else t._cast(dtype) for t in tensors]


class Joining:
    _concatenate = staticmethod(cat)

    def narrow(self: Tensor, dim: int, start: int, length: int) -> Tensor:
        """A view of `length` entries along `dim`, from `start`."""
        size = self.size(dim)
        start += size if start < 0 else 0
        if not 0 <= start <= start + length <= size:
            raise RuntimeError(
                f"narrow: {length} entries from {start} do not fit a dimension of size {size}."
            )
        return self._slice((*[slice(None)] * axis(dim, self.array.ndim), slice(start, start + length)))

    def select(self: Tensor, dim: int, index: int) -> Tensor:
        """A view of one entry along `dim`, without that dimension."""
        return self[(*[slice(None)] * axis(dim, self.array.ndim), index)]

    @numpy_spelling
    def split(self: Tensor, split_size: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
        """Cut into views along `dim`: of one size (the last may be shorter), or of the listed sizes."""
        size, given = self.size(dim), split_size
        if isinstance(given, Sequence):
            lengths = list(given)
        elif size and given < 1:
            raise RuntimeError(f"split needs a size of at least 1, not {given}.")
        else:
            lengths = [min(given, size - start) for start in range(0, size, given)] if size else [0]
        if sum(lengths) != size:
            raise ShapeError(
                f"split: the sizes {given} do not add up to {size}, in shape {self.array.shape}."
            )
        starts = itertools.accumulate(lengths, initial=0)
        return tuple(self.narrow(dim, start, n) for start, n in zip(starts, lengths))

    @numpy_spelling
    def chunk(self: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
        """Cut into at most `chunks` views of equal size along `dim`. The last may be shorter."""
        if chunks < 1:
            raise RuntimeError(f"chunk needs at least 1 chunk, not {chunks}.")
        return self.split(-(-self.size(dim) // chunks) or [0] * chunks, dim)

    @numpy_spelling
    def unbind(self: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
        """A view of each entry along `dim`."""
        return tuple(self.select(dim, i) for i in range(self.size(dim)))

    def roll(self: Tensor, shifts: int | Sequence[int], dims: Dims = None) -> Tensor:
        """Shift along `dims`, or in flattened order. What falls off one end comes back at the other."""
        if dims is None:
            return self.flatten().roll(shifts, 0).reshape(self.shape)
        x = self
        for shift, d in zip(sizes((shifts,)), sizes((dims,)), strict=True):
            size = x.size(d)
            moved = shift % size if size else 0
            x = cat([x.narrow(d, size - moved, moved), x.narrow(d, 0, size - moved)], d)
        return x

    def tril(self: Tensor, diagonal: int = 0) -> Tensor:
        """Keep the lower triangle of each matrix, up to `diagonal`, and zero the rest."""
        return _triangle("tril", self, diagonal)

    def triu(self: Tensor, diagonal: int = 0) -> Tensor:
        """Keep the upper triangle of each matrix, from `diagonal`, and zero the rest."""
        return _triangle("triu", self, diagonal)

    def diag(self: Tensor, diagonal: int = 0) -> Tensor:
        """A matrix with this vector on a diagonal, or that diagonal of this matrix."""
        shape, row, column = self.array.shape, max(-diagonal, 0), max(diagonal, 0)
        if len(shape) not in (1, 2):
            raise ShapeError(f"diag takes a vector or a matrix, not shape {shape}.")
        i = self._positions(shape[0] if len(shape) == 1 else max(0, min(shape[0] - row, shape[1] - column)))
        if len(shape) == 2:
            return self[i + row, i + column]
        return self._filled(0, (shape[0] + abs(diagonal),) * 2).index_put((i + row, i + column), self)


def _triangle(op: str, x: Tensor, diagonal: int) -> Tensor:
    if x.array.ndim < 2:
        raise ShapeError(f"{op} takes a matrix or a batch of them, not shape {x.array.shape}.")
    kept = positions.triangle(x.array, *x.array.shape[-2:], operator.index(diagonal), op == "tril")
    return record(op, xp.keep(x.array, kept), (x, lambda g: _triangle(op, g, diagonal)))

"""Ops that write into a tensor. Each runs the pure op, stores the result and adopts its node."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tinygrad_edu.backend import Array, Shape, devices, dtypes, xp
from tinygrad_edu.backend.dtypes import NumpyDType
from tinygrad_edu.backend.generator import Generator, default_generator
from tinygrad_edu.errors import mismatch
from tinygrad_edu.graph import mode, record
from tinygrad_edu.ops.arguments import numpy_spelling
from tinygrad_edu.ops.operands import NUMBERS, Operand, scalar

if TYPE_CHECKING:
    from tinygrad_edu.tensor import Tensor


class InPlace:
    def _update(self: Tensor, op: Callable[..., Tensor], *args: Any, **options: Any) -> Tensor:
        """Replace this tensor's value with `op(self, *args, **options)`."""
        recorded = self._before_write(*args)
        # The op's rules may read the value that is about to be overwritten, so they get a copy.
        old = self._private_copy() if recorded else self
        new = op(old, *[old if arg is self else arg for arg in args], **options)
        if new.array.shape != self.array.shape:
            advice = "An in-place op cannot change a tensor's shape. Write x = x + y in place of x += y."
            raise mismatch(f"{op.__name__}_", [self.array.shape, new.array.shape], advice)
        if new.array.dtype != self.array.dtype:
            if dtypes.promote(self.array.dtype, new.array.dtype).kind not in _HOLDS[self.array.dtype.kind]:
                raise RuntimeError(
                    f"{op.__name__}_ gives {new.dtype}, which cannot be stored in a tensor of {self.dtype}. "
                    "Write x = x / y in place of x /= y, or call .float() first."
                )
            new = new.to(self.dtype)
        self._write(new, recorded)
        return self

    def _combine(
        self: Tensor, op: Callable[..., Tensor], ufunc: Callable[..., Array], other: Operand
    ) -> Tensor:
        """`_update` for + - * /, with no temporary where the graph is not involved."""
        a, b = self._pair(other)
        same = a is self and b.array.shape in ((), self.array.shape)
        if (
            not same
            or mode.on_op
            or self._before_write(b)
            or (ufunc is xp.divide and a.array.dtype.kind != "f")
        ):
            return self._update(op, other)
        self._memory().version += 1
        ufunc(self.array, b.array, out=self.array)
        return self

    def add_(self: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
        """`add`, in place."""
        return self._combine(type(self).add, xp.add, other if alpha == 1 else other * alpha)

    def sub_(self: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
        """`sub`, in place."""
        return self._combine(type(self).sub, xp.subtract, other if alpha == 1 else other * alpha)

    def mul_(self: Tensor, other: Operand) -> Tensor:
        """`mul`, in place."""
        return self._combine(type(self).mul, xp.multiply, other)

    def div_(self: Tensor, other: Operand) -> Tensor:
        """`div`, in place."""
        return self._combine(type(self).div, xp.divide, other)

    def pow_(self: Tensor, exponent: Operand) -> Tensor:
        """`pow`, in place."""
        return self._update(type(self).pow, exponent)

    __iadd__, __isub__, __imul__, __itruediv__, __ipow__ = add_, sub_, mul_, div_, pow_

    def __ifloordiv__(self: Tensor, other: Operand) -> Tensor:
        return self._update(type(self).__floordiv__, other)

    def __imod__(self: Tensor, other: Operand) -> Tensor:
        return self._update(type(self).remainder, other)

    def __iand__(self: Tensor, other: Operand) -> Tensor:
        return self._update(type(self).__and__, other)

    def __ior__(self: Tensor, other: Operand) -> Tensor:
        return self._update(type(self).__or__, other)

    def __ixor__(self: Tensor, other: Operand) -> Tensor:
        return self._update(type(self).__xor__, other)

    def relu_(self: Tensor) -> Tensor:
        """`relu`, in place."""
        return self._update(type(self).relu)

    def clamp_(self: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
        """`clamp`, in place."""
        return self._update(type(self).clamp, min, max)

    def masked_fill_(self: Tensor, mask: Tensor, value: Operand) -> Tensor:
        """`masked_fill`, in place."""
        return self._update(type(self).masked_fill, mask, value)

    @numpy_spelling
    def scatter_(
        self: Tensor, dim: int, index: Tensor, src: Operand | None = None, *, value: float | None = None
    ) -> Tensor:
        """`scatter`, in place."""
        return self._update(type(self).scatter, dim, index, value if src is None else src)

    def copy_(self: Tensor, src: Operand, non_blocking: bool = False) -> Tensor:
        """Overwrite the elements with those of `src`, which is broadcast, cast and moved to fit."""
        if isinstance(src, NUMBERS):
            new = self._wrap(scalar(src, self.array.dtype))
        else:
            new = self._operand(src)._fitted("copy_", self.array.shape)
            if new.array.dtype != self.array.dtype or type(new.array) is not type(self.array):
                new = new.to(self.device, self.dtype)
        recorded = self._before_write(new)
        if recorded:
            value = xp.copy(xp.broadcast_to(new.to(self.device).array, self.array.shape))
            new = record("copy", value, (self, lambda g: g._filled(0)), (new, lambda g: g))
        self._write(new, recorded)
        return self

    def _fitted(self: Tensor, op: str, shape: Shape) -> Tensor:
        """This tensor without spare leading dimensions of size 1, provided that it broadcasts to `shape`."""
        own = self.array.shape
        if own == shape:
            return self
        extra = max(0, len(own) - len(shape))
        if math.prod(own[:extra]) != 1 or any(n not in (1, room) for n, room in zip(own[::-1], shape[::-1])):
            raise mismatch(op, [shape, own], "The value must broadcast to the shape of its destination.")
        return self.reshape(own[extra:]) if extra else self

    def fill_(self: Tensor, value: Operand) -> Tensor:
        """Set every element to one number."""
        return self.copy_(value if isinstance(value, NUMBERS) else self._operand(value)._fitted("fill_", ()))

    def zero_(self: Tensor) -> Tensor:
        """Set every element to 0."""
        return self.copy_(0)

    def normal_(
        self: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None
    ) -> Tensor:
        """Fill with draws from a normal distribution."""
        if std < 0:
            raise RuntimeError(f"normal_ needs std >= 0, not {std}.")
        return self.copy_(
            self._wrap(draw(xp.normal, generator, self.array.shape, self.array.dtype, self.device)) * std
            + mean
        )

    def uniform_(self: Tensor, a: float = 0, b: float = 1, *, generator: Generator | None = None) -> Tensor:
        """Fill with draws from [a, b)."""
        if a > b:
            raise RuntimeError(f"uniform_ needs its lower limit first, but got {a} and {b}.")
        return self.copy_(
            self._wrap(draw(xp.uniform, generator, self.array.shape, self.array.dtype, self.device)) * (b - a)
            + a
        )

    def random_(
        self: Tensor, low: int = 0, to: int | None = None, *, generator: Generator | None = None
    ) -> Tensor:
        """Fill with whole numbers: from [low, to), or with one argument from [0, low), or any that fit."""
        if to is None:
            low, to = 0, low or _EXACT[self.dtype.name]
        return self.copy_(
            self._wrap(xp.integers(generator or default_generator, low, to, self.array.shape, self.device))
        )


_HOLDS = {"f": "fiub", "i": "iub", "u": "iub", "b": "b"}
_EXACT = {
    "float16": 2**11 + 1, "float32": 2**24 + 1, "float64": 2**53 + 1, "bool": 2, "uint8": 2**8,
    "int8": 2**7, "int16": 2**15, "int32": 2**31, "int64": 2**63 - 1,
}  # fmt: skip


def draw(
    source: Callable[..., Array],
    generator: Generator | None,
    shape: Shape,
    dtype: NumpyDType,
    device: devices.device,
) -> Array:
    """Random floats from `xp.uniform` or `xp.normal`, in any floating-point dtype."""
    if dtype.kind != "f":
        raise RuntimeError(
            f"These random numbers need a floating-point dtype, not {dtype}. For integers, use randint."
        )
    if dtype != "float16":
        return source(generator or default_generator, shape, dtype, device)
    wide = source(generator or default_generator, shape, dtypes.float32.dtype, device)
    below_one = xp.minimum(wide, wide.dtype.type(1 - 2**-11)) if source is xp.uniform else wide
    return xp.astype(below_one, dtype)

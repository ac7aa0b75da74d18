"""Turns what the learner wrote into the operands of an op: tensors of one dtype."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tinygrad_edu.backend import Array, devices, dtypes, positions, xp
from tinygrad_edu.backend.cpu import QUIET
from tinygrad_edu.backend.dtypes import NumpyDType
from tinygrad_edu.graph import mode

if TYPE_CHECKING:
    from tinygrad_edu.tensor import Tensor

Operand: TypeAlias = "Tensor | float | np.ndarray[Any, Any]"
NUMBERS: tuple[type[float], ...] = (float, int, np.floating, np.integer, np.bool_)  # type: ignore[assignment]


def scalar(number: Any, dtype: NumpyDType) -> Any:
    """A number as a NumPy scalar, which arrays on every device accept."""
    if -6e4 < number < 6e4:
        return dtype.type(number)
    if dtype == "float16" and 65504 < abs(number) < np.inf:
        raise OverflowError(f"{number} is too large for float16. Call .float() on the tensor first.")
    return QUIET.copy().run(dtype.type, number)


def not_a_tensor(value: object) -> TypeError:
    """The error for `exp(2)` and `sum([1, 2])`."""
    return TypeError(f"Expected a tensor, but got {type(value).__name__}. Make it one with tensor(...).")


def floating(x: Tensor) -> Tensor:
    """The tensor, or its integers as floats."""
    try:
        return x if x.array.dtype.kind == "f" else x._cast(dtypes.default)
    except AttributeError:
        raise not_a_tensor(x) from None


def spare(array: Array) -> Array | None:
    """An op's temporary as the `out` of its next steps, which keeps them in the cache. None for a scalar."""
    return array if array.ndim else None


class Operands:
    _floating = floating

    def _pair(self: Tensor, other: Operand) -> tuple[Tensor, Tensor]:
        """This tensor and another operand, in the dtype that PyTorch would give their result."""
        if not isinstance(other, AnyTensor):
            if type(other) in (int, float) and self.array.dtype.kind == "f":
                return self, self._wrap(scalar(other, self.array.dtype))
            if isinstance(other, NUMBERS):
                dtype = dtypes.with_number(self.array.dtype, other)
                return self._cast(dtype), self._wrap(scalar(other, dtype))
            other = self._operand(other)
        if self.array.dtype is other.array.dtype:
            return self, other
        dtype = dtypes.of_arrays(self.array, other.array)
        return self._cast(dtype), other._cast(dtype)

    def _operand(self: Tensor, value: Any) -> Tensor:
        """A tensor, number or array as a tensor. An array is copied, so later changes to it do no harm."""
        if isinstance(value, AnyTensor):
            return value
        if isinstance(value, NUMBERS):
            return self._pair(value)[1]
        if xp.is_array(value):
            return self._wrap(self._from_data(value, None, xp.device_of(value)))
        hint = " Make it one with tensor(...)." if isinstance(value, list | tuple) else ""
        raise TypeError(f"Expected a tensor or a number, but got a {type(value).__name__}.{hint}")

    def _cast(self: Tensor, dtype: NumpyDType) -> Tensor:
        """This value in a wider dtype. It adds no node to the graph: the walk casts the gradient back."""
        if self.array.dtype == dtype:
            return self
        twin = self._wrap(xp.astype(self.array, dtype))
        if mode.on_op:
            mode.on_op("cast", twin, [self])
        return twin._stand_for(self._node()) if self.requires_grad else twin

    def _filled(self: Tensor, value: float, shape: tuple[int, ...] | None = None) -> Tensor:
        """A new tensor with this one's dtype and device, and by default its shape."""
        array = self.array
        number, device = scalar(value, array.dtype), xp.device_of(array)
        shape = array.shape if shape is None else shape
        return self._wrap(xp.full(shape, number, device) if shape or device is not devices.CPU else number)

    def _positions(self: Tensor, count: int, dim: int = 0, ndim: int = 1) -> Tensor:
        """0, 1, ... count - 1 on this tensor's device, laid along one of `ndim` axes. It is read-only."""
        return self._wrap(positions.counting(self.array, count, dim, ndim))


# For `isinstance` in the op families, which `Tensor` inherits and which therefore cannot import it.
if TYPE_CHECKING:
    AnyTensor = Tensor
else:
    AnyTensor = Operands
OPERANDS: tuple[type, ...] = (AnyTensor, *NUMBERS)

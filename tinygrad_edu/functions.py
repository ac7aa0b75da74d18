"""The functions on tensors that are not also methods."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, overload

from tinygrad_edu.creation import tensor
from tinygrad_edu.errors import ShapeError
from tinygrad_edu.ops.operands import Operand
from tinygrad_edu.tensor import Tensor


def is_tensor(obj: Any) -> bool:
    """Whether `obj` is a Tensor."""
    return isinstance(obj, Tensor)


@overload
def where(condition: Tensor) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Tensor, input: Operand, other: Operand) -> Tensor: ...
def where(condition: Tensor, input: Any = None, other: Any = None) -> Tensor | tuple[Tensor, ...]:
    """`input` where the condition holds and `other` elsewhere. With a condition alone, where it holds."""
    if input is None and other is None:
        return condition.nonzero(as_tuple=True)
    first: Tensor = other._operand(input) if isinstance(other, Tensor) else input
    return (first if isinstance(first, Tensor) else tensor(first, device="cpu")).where(condition, other)


def meshgrid(*tensors: Tensor | Sequence[Tensor], indexing: str | None = None) -> tuple[Tensor, ...]:
    """Coordinate grids from vectors. With "ij" the first runs down the rows; with "xy", along them."""
    lines = [line for given in tensors for line in ([given] if isinstance(given, Tensor) else given)]
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f"indexing must be 'ij' or 'xy', not {indexing!r}.")
    if any(line.ndim > 1 for line in lines):
        raise ShapeError(f"meshgrid takes vectors, not shapes {[tuple(line.shape) for line in lines]}.")
    order = list(range(len(lines)))
    if indexing == "xy":
        order[:2] = order[1::-1]
    shape = [lines[i].numel() for i in order]
    return tuple(
        line.reshape([n if i == own else 1 for i, n in enumerate(shape)]).expand(shape)
        for line, own in zip(lines, order)
    )

"""Notices where a Function's `backward` goes round the graph, which would spoil its second derivative."""

from collections.abc import Iterable
from typing import Any, NoReturn
from weakref import WeakValueDictionary

from tinygrad_edu.graph import Node, mode, record
from tinygrad_edu.tensor import Tensor

_FLAT = (
    "sign",
    "floor",
    "ceil",
    "round",
    "floor_divide",
)  # their slope is 0, so they are as good as constants


class Taint:
    """A block that learns which tensors are computed from `sources`, even though no graph is recorded."""

    def __init__(self, sources: Iterable[Tensor]) -> None:
        self._derived = WeakValueDictionary({id(t): t for t in sources})

    def __enter__(self) -> None:
        self._outer = mode.on_op
        mode.on_op = self._see

    def __exit__(self, *exception: object) -> None:
        mode.on_op = self._outer

    def __contains__(self, tensor: Tensor) -> bool:
        return id(tensor) in self._derived

    def _see(self, op: str, result: Tensor, inputs: list[Tensor]) -> None:
        if result.is_floating_point() and op not in _FLAT and any(x in self for x in inputs):
            self._derived[id(result)] = result
        if self._outer:
            self._outer(op, result, inputs)


def was_exposed(values: Iterable[Any]) -> bool:
    """Whether NumPy was handed one of these tensors while it was part of a graph."""
    return any(isinstance(t, Tensor) and t.requires_grad and t._memory().exposed for t in values)


def refuse_derivative(value: Tensor, sources: list[Node], message: str) -> Tensor:
    """`value`, in a graph that raises `message` if a gradient is asked to go from it to one of `sources`."""

    def refuse(g: Tensor) -> NoReturn:
        raise RuntimeError(message)

    stand_ins = [(value._filled(0, ())._stand_for(node), refuse) for node in sources]
    return record("once_differentiable", value.array, (value, lambda g: g), *stand_ins)

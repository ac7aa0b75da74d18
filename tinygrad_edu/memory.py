"""Keeps the values that backward needs safe from writes.

A write through a tensor bumps a version, and backward then refuses to use the value. A write through
NumPy cannot be seen, so whatever NumPy can reach is copied instead.
"""

from __future__ import annotations

from sys import getrefcount
from typing import TYPE_CHECKING, Any
from weakref import ref

import numpy as np

from tinygrad_edu import provenance
from tinygrad_edu.backend import Array, Shape, xp
from tinygrad_edu.backend.dtypes import NumpyDType

if TYPE_CHECKING:
    from tinygrad_edu.graph import Node
    from tinygrad_edu.tensor import Tensor

SMALL = 256
"""The graph keeps copies of values with at most this many elements, so that it can be drawn at any time."""


class Storage:
    """What is known of one block of memory. A tensor shares it with its views, `detach()` and `.data`."""

    version = 0
    exposed = False
    _most = 8
    _borrowers: list[ref[Saved]] | None = None

    def expose(self) -> None:
        """Note that NumPy can reach this memory from now on, and give each graph that reads it a copy."""
        self.exposed = True
        for borrower in self._borrowers or ():
            saved = borrower()
            if saved is not None and saved.array is not None:
                saved.array = xp.copy(saved.array)
        self._borrowers = None

    def lend(self, saved: Saved) -> None:
        """Note that a graph reads this very memory."""
        if self._borrowers is None:
            self._borrowers = []
        elif len(self._borrowers) > self._most:  # forget the graphs that have died
            self._borrowers = [borrower for borrower in self._borrowers if borrower()]
            self._most = 2 * len(self._borrowers) + 8
        self._borrowers.append(ref(saved))


class Saved:
    """A value that a backward rule reads, as it was during the forward pass.

    `node` made the value. It is None for an op's own output, since a node must not refer to itself.
    """

    __slots__ = ("__weakref__", "array", "large", "node", "storage", "version")

    array: Array

    def __init__(self, tensor: Tensor, node: Node | None) -> None:
        array, storage = tensor.array, tensor._storage
        if storage is None:
            storage = tensor._storage = Storage()
        self.storage, self.version, self.node = storage, storage.version, node
        self.large = array.size > SMALL  # then backward lets go of it
        if self.large and not storage.exposed:
            self.array = array
            storage.lend(self)
        else:
            self.array = array if type(array) in xp.SCALARS else xp.copy(array)


class Aside(Saved):
    """A constant that an op made for its rules alone. Nothing can write to it, so it needs no copy."""

    __slots__ = ()

    def __init__(self, array: Array) -> None:
        self.array, self.large = array, array.size > SMALL
        self.storage, self.version, self.node = _UNREACHABLE, 0, None


_UNREACHABLE = Storage()


def reads(node: Node, grad: Tensor, saved: list[Saved], rehearsal: bool, create_graph: bool) -> list[Tensor]:
    """A rule's arguments, provided that those from the forward pass still hold their values."""
    tensors = [grad]
    for value in saved:
        if value.array is None or (node.spent and not rehearsal):
            raise RuntimeError(
                f"Trying to go backward through the graph a second time, at {node.op!r} "
                f"({provenance.describe(node.site)}). The first backward() freed the values that it needs. "
                "Run the forward pass again, or give the first call retain_graph=True. If a tensor is "
                "carried over from an earlier step, detach() it."
            )
        if value.version != value.storage.version and (value.large or not rehearsal):
            raise RuntimeError(
                f"A tensor of shape {value.array.shape} was modified by an in-place operation after "
                f"{node.op!r} used it ({provenance.describe(node.site)}), and the gradient needs the old "
                "value. Write x = x + y in place of x += y, change a clone(), or make the change after "
                "backward()."
            )
        tensor = grad._wrap(value.array)
        if create_graph and type(value) is not Aside:
            tensor._stand_for(value.node or node)
            if value.large and not value.storage.exposed:
                tensor._storage = value.storage  # not a copy, so later writes matter to the new graph too
        tensors.append(tensor)
    return tensors


def snapshot(array: Array) -> Any:
    """A copy of a small array for pictures, in the form that is quickest to make. See `restored`."""
    if type(array) is np.ndarray:
        return array.tobytes() if array.ndim else array[()]
    return array if type(array) in xp.SCALARS else array.copy()


def restored(kept: Any, shape: Shape, dtype: NumpyDType) -> Array:
    """The array that a `snapshot` was taken of."""
    return np.ndarray(shape, dtype, kept) if type(kept) is bytes else kept


def unshare(tensor: Tensor) -> None:
    """Give a new tensor contiguous memory that nothing else refers to. That may be the memory it has."""
    if type(tensor.array) not in xp.SCALARS and not (tensor.array.size > SMALL and _is_alone(tensor)):
        tensor.array = xp.copy(tensor.array)


def _is_alone(tensor: Tensor) -> bool:
    # Each count includes the reference that `getrefcount` is given. Every view refers to its `base`.
    if type(tensor.array) is not np.ndarray or getrefcount(tensor.array) > 2 or not tensor.array.flags.carray:
        return False
    if tensor.array.base is None:
        return tensor.array.flags.owndata
    if type(tensor.array.base) is not np.ndarray or getrefcount(tensor.array.base) > 2:
        return False
    return tensor.array.base.flags.owndata and tensor.array.base.nbytes == tensor.array.nbytes

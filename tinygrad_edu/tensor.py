"""Tensor: an array, its gradient, and the node that made it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self
from weakref import ref

from tinygrad_edu import graph, memory, ops
from tinygrad_edu.backend import Array, devices
from tinygrad_edu.errors import mismatch
from tinygrad_edu.graph import Hook, Node
from tinygrad_edu.hooks import RemovableHandle
from tinygrad_edu.lacking import Lacking
from tinygrad_edu.memory import Storage
from tinygrad_edu.ops.views import View

_blank = object.__new__


class Tensor(ops.Ops, Lacking):
    """A number or an n-dimensional array that remembers how it was computed.

    >>> x = Tensor(3.0, requires_grad=True)
    >>> (x * x).backward()
    >>> x.grad.item()
    6.0

    The data is copied. An array keeps its dtype, a list becomes float32, and a Python number becomes a
    float64 scalar. `name` labels the tensor in pictures.
    """

    __slots__ = ("_grad", "_grad_fn", "_requires_grad", "_source", "_storage", "_view", "array")

    array: Array
    _requires_grad: bool
    _grad: Tensor | None
    _grad_fn: Node | None  # the node of the op that made this tensor
    _source: Node | None  # with no such op: the node that stands for its last value in a graph
    _storage: Storage | None  # made when the memory first enters a graph, or is shared or written
    _view: View | None
    _hooks: dict[int, Hook] | None = None
    _name: str | None = None

    def __init__(
        self,
        data: Any = (),
        *sizes: NoReturn,
        requires_grad: bool = False,
        dtype: Any = None,
        device: devices.DeviceLike | None = None,
        name: str | None = None,
    ) -> None:
        if sizes:
            raise TypeError(f"Tensor takes data, not a shape. For a shape, write empty{(data, *sizes)}.")
        self._wrap(self._from_data(data, dtype, device), self)
        self._name = name
        if requires_grad:
            self.requires_grad = True

    @staticmethod
    def _wrap(array: Array, tensor: Tensor | None = None) -> Tensor:
        """A tensor around `array`, with no copy and no history: a new one, or the blank one given."""
        if tensor is None:
            tensor = _blank(Tensor)
        tensor.array = array
        tensor._requires_grad = False
        tensor._grad = None
        tensor._grad_fn = None
        tensor._source = None
        tensor._storage = None
        tensor._view = None
        return tensor

    # Backward

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Tensor | Sequence[Tensor] | None = None,
    ) -> None:
        """Add this tensor's gradient to the `.grad` of each leaf that it depends on.

        A tensor with several elements needs `gradient`, the weight of each. `retain_graph` allows another
        backward pass, and `create_graph` records this one, for higher derivatives.
        """
        found = graph.walk(
            {self._root(): self._seed(gradient, borrow=not create_graph)},
            None if inputs is None else _among([inputs] if isinstance(inputs, Tensor) else list(inputs)),
            retain_graph=create_graph if retain_graph is None else retain_graph,
            create_graph=create_graph,
        )
        # The walk may hand one array to many nodes, and that array may be a `.grad` that is about to change.
        # So each gradient first gets memory of its own.
        shares = []
        while found:
            node, grad = found.popitem()
            owner = node.owner() if node.owner else None
            if owner is not None and owner._requires_grad:
                if create_graph and grad._requires_grad:
                    grad = grad._private_copy()
                else:
                    grad = grad._wrap(grad.array)
                    memory.unshare(grad)
                shares.append((owner, grad))
        for owner, grad in shares:
            owner._accumulate(grad)

    def _root(self) -> Node:
        if not self.requires_grad:
            raise RuntimeError(
                "This tensor does not require grad, so it has no graph to go back through. Make its inputs "
                "with requires_grad=True, and compute it outside no_grad(), without detach() or item()."
            )
        return self._node()

    def _seed(self, gradient: Tensor | None, borrow: bool = False) -> Tensor:
        """Where backward starts: d self / d self = 1, unless the caller has another gradient."""
        if gradient is None:
            if self.array.size != 1:
                raise RuntimeError(
                    f"A gradient can start only from a scalar, and this tensor has shape {self.array.shape}. "
                    "Reduce it, as in y.sum().backward(), or weigh its elements: y.backward(ones_like(y))."
                )
            return self._filled(1)
        gradient = self._operand(gradient)
        if gradient.array.shape != self.array.shape:
            advice = "The gradient must have the shape of the tensor."
            raise mismatch("backward", [self.array.shape, gradient.array.shape], advice)
        if borrow and gradient.array.size > memory.SMALL:
            return gradient.detach().to(self)
        return gradient.to(self, copy=True)  # a picture or a new graph may keep it

    def _accumulate(self, grad: Tensor) -> None:
        if self._grad is None:
            self._grad = grad
        elif grad._requires_grad or self._grad._requires_grad:
            self._grad = self._grad + grad if grad._requires_grad else self._grad.detach() + grad
        else:
            self._grad += grad

    @property
    def grad(self) -> Tensor | None:
        """The sum of the gradients that `backward()` has sent here, or None before the first."""
        if self._grad is None and (node := self._grad_fn) and node.edges and not node.owner:
            warnings.warn("Only leaves get a .grad. For this one, call retain_grad() first.", stacklevel=2)
        return self._grad

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        if grad is not None:
            if not isinstance(grad, Tensor):
                raise TypeError(f".grad must be a Tensor or None, not {grad!r}. To clear it, assign None.")
            has, wants = ((t.array.shape, t.dtype, t.device) for t in (grad, self))
            if has != wants:
                raise RuntimeError(
                    f".grad must have the tensor's shape, dtype and device {wants}, not {has}."
                )
        self._grad = grad

    def retain_grad(self) -> None:
        """Have `backward()` fill `.grad` here too. By default only leaves get one."""
        node = self._root()
        if node.edges:
            node.owner = ref(self)

    def register_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(grad)` when this tensor's gradient is complete. A tensor it returns replaces it."""
        node = self._root()
        if node.hooks is None:
            node.hooks = {}
        if not node.edges:
            self._hooks = node.hooks
        return RemovableHandle(node.hooks, hook)

    # The tensor's place in the graph

    @property
    def requires_grad(self) -> bool:
        """Whether ops on this tensor are recorded, so that gradients can reach it."""
        if self._view is not None:
            self._view.catch_up(self)
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted == self.requires_grad:
            return
        if self._grad_fn is not None:
            raise RuntimeError("Only a leaf can stop requiring grad. For a computed tensor, use x.detach().")
        if self.array.dtype.kind != "f":
            raise RuntimeError(
                f"Only floating-point tensors can require gradients, and this one is {self.dtype}. "
                "Write its numbers as floats (2.0), or call .float() first."
            )
        self._requires_grad, self._source, self._view = bool(wanted), None, None

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Set `requires_grad` and return the tensor."""
        self.requires_grad = requires_grad
        return self

    @property
    def grad_fn(self) -> Node | None:
        """The node of the op that made this tensor, or None for a leaf."""
        node = self._grad_fn if self.requires_grad else None
        return node if node is not None and node.edges else None

    @property
    def is_leaf(self) -> bool:
        """Whether the graph starts here: no recorded op made this tensor."""
        return self.grad_fn is None

    @property
    def name(self) -> str | None:
        """The tensor's label in pictures. Without one, they use the name of its variable."""
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name = self._node().label = name

    def _node(self) -> Node:
        """The node that stands for this tensor's present value."""
        if self._view is not None:
            self._view.catch_up(self)
        if self._grad_fn is not None:
            return self._grad_fn
        node, storage = self._source, self._storage
        if storage is None:
            storage = self._storage = Storage()
        if node is None or node.version != storage.version or (storage.exposed and self._differs(node)):
            wanted = self._requires_grad
            node = self._source = Node("leaf" if wanted else "constant", self.array, [], wanted)
            node.version, node.label, node.hooks = storage.version, self._name, self._hooks
            if wanted:
                node.owner = ref(self)
        return node

    def _stand_for(self, node: Node) -> Self:
        """Take the place of `node` in the graph."""
        self._grad_fn, self._requires_grad = node, node.requires_grad
        return self


def _among(inputs: list[Tensor]) -> Callable[[Node], bool]:
    """Have these tensors retain their gradients, and return a test for their nodes."""
    if not inputs:
        raise RuntimeError("backward got empty inputs. Pass at least one tensor, or leave inputs out.")
    for tensor in inputs:
        tensor.retain_grad()
    keys = {id(tensor._grad_fn or tensor) for tensor in inputs}  # a leaf may have several nodes
    return lambda node: id(node) in keys or id(node.variable) in keys

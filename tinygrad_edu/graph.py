"""The graph of a computation, and the walk back through it. This is backpropagation.

Each op calls `record` with its result and one edge for each input:

    record("mul", a * b, (a, lambda g, b: g * b, b), (b, lambda g, a: g * a, a))

An edge is `(input, rule, *reads)`. The rule turns the gradient `g` of the result into that input's share,
and is handed the tensors that it reads. `OUTPUT` among the reads stands for the result itself.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeAlias
from weakref import ref

from tinygrad_edu import node_names, provenance
from tinygrad_edu.backend import Array, Shape, xp
from tinygrad_edu.backend.dtypes import NumpyDType
from tinygrad_edu.memory import SMALL, Saved

if TYPE_CHECKING:
    from tinygrad_edu.tensor import Tensor

Rule: TypeAlias = Callable[..., "Tensor"]
Edge: TypeAlias = tuple["Node", Rule, list[Saved]]
Hook: TypeAlias = Callable[["Tensor"], "Tensor | None"]
Observer: TypeAlias = Callable[["Node", Edge, "Tensor", "Tensor", "Tensor", "Tensor"], None]
"""Sees one step of the walk: node, edge, upstream gradient, the rule's result, the share, the sum so far."""

OUTPUT: Any = object()


class Mode(threading.local):
    """What each thread is doing."""

    grad_enabled = True
    scope: Any = None  # the module being called, as (weak reference to it, the scope around it)
    on_op: Callable[[str, Tensor, list[Tensor]], None] | None = None  # sees each op, result and inputs
    on_step: Observer | None = None


mode = Mode()
_clock = itertools.count()


class Node:
    """One value in the graph: the result of an op, or (with no edges) a parameter, input or constant."""

    __slots__ = ("__weakref__", "dtype", "edges", "grad", "grad_of", "hooks", "label", "op", "order",
                 "requires_grad", "retained", "scope", "shape", "site", "spent", "value", "variable",
                 "version")  # fmt: skip

    site: provenance.Site  # where the learner wrote the op
    scope: Any  # the module that ran the op
    version: int  # with no edges: the version of the tensor's storage that the node stands for
    grad_of: int  # the `order` of the output whose backward pass left `grad`

    def __init__(self, op: str, array: Array, requires_grad: bool) -> None:
        self.op = op
        self.order = next(_clock)
        self.edges: list[Edge] = []
        self.requires_grad = requires_grad
        self.shape: Shape = array.shape
        self.dtype: NumpyDType = array.dtype
        self.variable: Tensor | None = None  # the leaf whose `.grad` this node fills
        self.retained: ref[Tensor] | None = None  # the same for `retain_grad()`
        self.hooks: dict[int, Hook] | None = None
        self.spent = False
        # For pictures, where they are small enough to print:
        self.value = array if isinstance(array, xp.Scalar) else array.copy() if array.size <= SMALL else None
        self.grad: Array = None
        self.label: str | None = None

    def connect(self, output: Tensor, edges: Iterable[tuple[Any, ...]]) -> Node:
        """Link this node to its inputs, saving only what the rules that will run read."""
        self.site, self.scope = provenance.caller(3), mode.scope
        for edge in edges:
            source, saved = edge[0]._node(), []
            if source.requires_grad:
                for read in edge[2:]:
                    saved.append(Saved(output, None) if read is OUTPUT else Saved(read, read._node()))
            self.edges.append((source, edge[1], saved))
        self.order = next(_clock)  # a node is always younger than its inputs
        return self

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        """The nodes that this one passes gradients to, in PyTorch's form."""
        return tuple((source if source.requires_grad else None, 0) for source, _, _ in self.edges)

    def name(self) -> str:
        """The name that PyTorch would give this node."""
        return node_names.pytorch_name(self)

    def __repr__(self) -> str:
        return f"<{self.name()} object at {id(self):#x}>"


def record(op: str, array: Array, *edges: tuple[Any, ...]) -> Tensor:
    """Wrap an op's result as a tensor, and add it to the graph if any input needs a gradient."""
    output: Tensor = edges[0][0]._wrap(array)
    if mode.grad_enabled:
        for edge in edges:
            if edge[0].requires_grad:
                output._grad_fn = Node(op, array, True).connect(output, edges)
                output._requires_grad = True
                break
    if mode.on_op:
        mode.on_op(op, output, [edge[0] for edge in edges])
    return output


def ancestors(roots: Iterable[Node], wanted: Callable[[Node], bool] | None = None) -> list[Node]:
    """The nodes that gradients reach from `roots` (on their way to a wanted node), youngest first."""
    nodes = list(dict.fromkeys(roots))
    seen = set(nodes)
    for node in nodes:  # the list grows as we go, so depth costs no recursion
        for source, _, _ in node.edges:
            if source.requires_grad and source not in seen:
                seen.add(source)
                nodes.append(source)
    nodes.sort(key=attrgetter("order"), reverse=True)
    if wanted is None:
        return nodes
    useful: set[Node] = set()
    for node in reversed(nodes):
        if wanted(node) or any(source in useful for source, _, _ in node.edges):
            useful.add(node)
    return [node for node in nodes if node in useful]


def walk(
    seeds: dict[Node, Tensor],
    wanted: Callable[[Node], bool] | None = None,
    *,
    retain_graph: bool = False,
    create_graph: bool = False,
    rehearsal: bool = False,
) -> dict[Node, Tensor]:
    """Apply the chain rule from `seeds` back, and return the gradients of the wanted nodes.

    By default those are the leaves and the retained nodes. A rehearsal leaves no trace: it runs no hooks
    and frees nothing, and it works after `backward()` wherever the graph kept its values.
    """
    nodes = ancestors(seeds, wanted)
    grads: dict[Node, Any] = dict.fromkeys(nodes)
    grads.update(seeds)
    root = next(iter(seeds)).order
    results = {}
    observer, was_enabled = mode.on_step, mode.grad_enabled
    mode.grad_enabled = create_graph  # rules are made of ops, so recording them gives higher derivatives
    try:
        # Youngest first: by the time a node's turn comes, all that used it have sent it their shares.
        for node in nodes:
            grad = grads.pop(node)
            if not rehearsal:
                if node.hooks:
                    grad = _run_hooks(node, grad)
                node.grad_of = root
                if node.value is not None:  # a view is copied, or it would keep a larger gradient alive
                    node.grad = xp.copy(grad.array) if grad._view else grad.array
            if wanted(node) if wanted else (not node.edges or node.retained):
                results[node] = grad
            followed = False
            for edge in node.edges:
                source, rule, saved = edge
                if source in grads:
                    reads = [grad]
                    for value in saved:
                        reads.append(_read(node, value, grad, rehearsal))
                    result = rule(*reads)
                    share = _fit(result, source)
                    so_far = grads[source]
                    grads[source] = total = share if so_far is None else so_far + share
                    followed = True
                    if observer:
                        observer(node, edge, grad, result, share, total)
            if followed and not (retain_graph or rehearsal):
                node.spent = True
                for _, _, saved in node.edges:
                    for value in saved:
                        value.release()
    finally:
        mode.grad_enabled = was_enabled
    return results


def _fit(share: Tensor, node: Node) -> Tensor:
    """Undo broadcasting and promotion. An element that was used many times gets the sum of its gradients."""
    if share.array.shape != node.shape:
        share = share.sum_to_size(node.shape)
    if not node.shape and type(share.array) is not type(node.value):
        share = share.to(xp.device_of(node.value))  # a number on the CPU may have met a tensor on the GPU
    return share if share.array.dtype is node.dtype else share.to(node.dtype)


def _run_hooks(node: Node, grad: Tensor) -> Tensor:
    for hook in list((node.hooks or {}).values()):
        grad = grad.clone()  # other nodes may share this gradient, and a hook may write to it
        changed = hook(grad)
        if changed is not None:
            if changed.shape != node.shape:
                raise RuntimeError(f"A hook turned a gradient of shape {node.shape} into {changed.shape}.")
            grad = _fit(changed, node)
    return grad


def _read(node: Node, saved: Saved, like: Tensor, rehearsal: bool) -> Tensor:
    """The tensor that a rule reads, provided that it still holds the value of the forward pass."""
    if saved.array is None or (node.spent and not rehearsal):
        raise RuntimeError(
            f"Trying to go backward through the graph a second time, at {node.op!r} "
            f"({provenance.describe(node.site)}). The first backward() freed the values that it needs. Run "
            "the forward pass again, or give the first call retain_graph=True. If a tensor is carried over "
            "from an earlier step, detach() it."
        )
    if saved.version != saved.storage.version and not (rehearsal and saved.array.size <= SMALL):
        raise RuntimeError(
            f"A tensor of shape {saved.array.shape} was modified by an in-place operation after {node.op!r} "
            f"used it ({provenance.describe(node.site)}), and the gradient needs the old value. Write "
            "x = x + y in place of x += y, change a clone(), or make the change after backward()."
        )
    tensor = like._wrap(saved.array)
    if mode.grad_enabled:
        tensor._stand_for(saved.node or node)
        if saved.array.size > SMALL and not saved.storage.exposed:
            tensor._storage = saved.storage  # not a copy, so later writes matter to the new graph too
    return tensor

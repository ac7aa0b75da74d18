"""The graph of a computation, and the walk back through it. This is backpropagation.

Each op calls `record` with its result and one edge for each input:

    record("mul", a * b, (a, lambda g, b: g * b, b), (b, lambda g, a: g * a, a))

An edge is `(input, rule, *reads)`. The rule turns the gradient `g` of the result into that input's share,
and is handed the tensors that it reads. `OUTPUT` among the reads stands for the result itself, and
`Aside(array)` for a constant that the op made on the way.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeAlias
from weakref import ref

from tinygrad_edu import memory, node_names, provenance
from tinygrad_edu.backend import Array, Shape, xp
from tinygrad_edu.backend.dtypes import NumpyDType
from tinygrad_edu.memory import SMALL, Aside, Saved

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

    def __init__(self) -> None:
        self.grad_enabled = True
        # The module being called: a weak reference to it, the scope around it, and its ops' site if known.
        self.scope: Any = None
        self.on_op: Callable[[str, Tensor, list[Tensor]], None] | None = None  # sees op, result and inputs
        self.on_step: Observer | None = None


mode = Mode()
_clock = itertools.count()


class Node:
    """One value in the graph: the result of an op, or (with no edges) a parameter, input or constant."""

    __slots__ = ("__weakref__", "dtype", "edges", "grad", "hooks", "label", "last_pass", "leaves", "op",
                 "order", "owner", "requires_grad", "scope", "shape", "site", "snapshot", "spent",
                 "version")  # fmt: skip

    owner: ref[Tensor] | None  # whose `.grad` this node fills: a leaf, or a tensor that asked to retain it
    leaves: list[Tensor | None]  # keeps the leaves among the inputs alive, which their own nodes do not
    hooks: dict[int, Hook] | None
    version: int  # with no edges: the version of the tensor's storage that the node stands for
    # For errors and pictures:
    site: provenance.Site  # where the learner wrote the op
    scope: Any  # the module that ran the op
    label: str | None
    snapshot: Any  # of the value. This and the gradient are kept only if they are small enough to print
    grad: Array
    last_pass: tuple[int, int]  # when the backward pass that left `grad` ran, and the `order` of its output

    def __init__(self, op: str, array: Array, edges: list[Edge], requires_grad: bool) -> None:
        self.op = op
        self.edges = edges
        self.requires_grad = requires_grad
        self.order = next(_clock)  # so a node is always younger than its inputs
        self.shape: Shape = array.shape
        self.dtype: NumpyDType = array.dtype
        self.snapshot = memory.snapshot(array) if array.size <= SMALL else None
        self.owner = None
        self.hooks = None
        self.label = None
        self.grad = None
        self.spent = False

    @property
    def value(self) -> Array:
        """What the node held during the forward pass, if that is small."""
        return memory.restored(self.snapshot, self.shape, self.dtype)

    @property
    def variable(self) -> Tensor | None:
        """The leaf that this node stands for, if it requires grad."""
        return self.owner() if self.owner and not self.edges else None

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        """The nodes that this one passes gradients to, in PyTorch's form."""
        return tuple((node if node.requires_grad else None, 0) for node in node_names.pytorch_inputs(self))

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
            if edge[0]._requires_grad or (edge[0]._view and edge[0].requires_grad):  # a view must catch up
                output._grad_fn, output._requires_grad = connect(op, output, edges), True
                break
    if mode.on_op:
        mode.on_op(op, output, [edge[0] for edge in edges])
    return output


def connect(op: str, output: Tensor, edges: Iterable[tuple[Any, ...]]) -> Node:
    """A node for `output`, linked to those of its inputs. It saves only what the rules that will run read."""
    links, leaves = [], []
    for edge in edges:
        source, saved = edge[0]._node(), []
        if len(edge) > 2 and source.requires_grad:
            for read in edge[2:]:
                if type(read) is not Aside:
                    read = Saved(output, None) if read is OUTPUT else Saved(read, read._node())
                saved.append(read)
        links.append((source, edge[1], saved))
        if source.owner and not source.edges:
            leaves.append(source.owner())
    node = Node(op, output.array, links, True)
    node.leaves = leaves
    node.scope = scope = mode.scope
    node.site = (scope and scope[2]) or provenance.caller(3)
    return node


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
    this_pass = next(_clock), next(iter(seeds)).order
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
                node.last_pass = this_pass
                if node.snapshot is not None:  # a view is copied, or it would keep a larger gradient alive
                    node.grad = xp.copy(grad.array) if grad._view else grad.array
            if wanted(node) if wanted else node.owner:
                results[node] = grad
            followed = False
            for edge in node.edges:
                source, rule, saved = edge
                if source in grads:
                    if saved:
                        result = rule(*memory.reads(node, grad, saved, rehearsal, create_graph))
                    else:
                        result = rule(grad)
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
                        if value.large:
                            value.array = value.node = None
    finally:
        mode.grad_enabled = was_enabled
    return results


def _fit(share: Tensor, node: Node) -> Tensor:
    """Undo broadcasting and promotion. An element that was used many times gets the sum of its gradients."""
    if share.array.shape != node.shape:
        share = share._sum_to(node.shape)
    if not node.shape and type(share.array) is not type(node.snapshot):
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

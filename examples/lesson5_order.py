# %% [markdown]
# # Lesson 5: why backward goes in order, and adds up
#
# Going back through one op is easy: multiply the gradient that arrives by the op's slope. Why then does
# `backward()` sort the graph first, and why does it add gradients? Both matter as soon as a value is used
# twice. The smallest such graph is a diamond:
#
# $$h = 3x, \qquad a = h^2, \qquad b = 5h, \qquad y = a + b$$
#
# At $x = 2$ we have $h = 6$. So $dy/dh = 2h + 5 = 17$, and $dy/dx = 3 \cdot 17 = 51$.

# %%
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tinygrad_edu import Tensor, graph, viz

out = Path("out/lesson5")
out.mkdir(parents=True, exist_ok=True)

x = Tensor(2.0, requires_grad=True)
h = 3 * x
a = h**2
b = 5 * h
y = a + b
x.name, h.name, a.name, b.name, y.name = "xhaby"
y.backward()
print(f"autograd: dy/dx = {x.grad:g}")
viz.draw(y, out / "diamond.png")

# %% [markdown]
# We now write backward four times ourselves, on this very graph. Each node has an edge to each of its inputs,
# and the edge's rule turns the node's gradient into that input's *share*.

# %%
Grads = defaultdict[graph.Node, float]


def shares(node: graph.Node, grad: float) -> Iterator[tuple[graph.Node, float]]:
    for source, rule, saved in node.edges:
        if source.requires_grad:
            yield source, rule(Tensor(grad), *[Tensor(value.array) for value in saved]).item()


def report(node: graph.Node, source: graph.Node, share: float, grads: Grads) -> None:
    print(f"  {node.label} sends {share:2g} to {source.label}, which now holds {grads[source]:2g}")


def start(output: Tensor) -> tuple[graph.Node, Grads]:
    assert output.grad_fn is not None
    return output.grad_fn, defaultdict(float, {output.grad_fn: 1.0})


# %% [markdown]
# ## The right walk
#
# Visit each node once, youngest first. A node is younger than its inputs, so by the time its turn comes,
# every node that used it has sent its share. `h` waits for both 5 and 12, and passes on their sum.


# %%
def in_order(root: graph.Node, grads: Grads) -> Grads:
    for node in graph.ancestors([root]):
        for source, share in shares(node, grads[node]):
            grads[source] += share
            report(node, source, share, grads)
    return grads


print("in order, adding up:")
right = in_order(*start(y))

# %% [markdown]
# ## Mistake 1: overwriting
#
# The same walk with `=` in place of `+=`. The second share to reach `h` wipes out the first, so the path
# through `b` is lost.


# %%
def overwriting(root: graph.Node, grads: Grads) -> Grads:
    for node in graph.ancestors([root]):
        for source, share in shares(node, grads[node]):
            grads[source] = share
            report(node, source, share, grads)
    return grads


print("in order, overwriting:")
overwritten = overwriting(*start(y))

# %% [markdown]
# ## Mistake 2: plain recursion
#
# Add each share, and go straight on from there. Now `h` passes on its 12 before the 5 has arrived. Later it
# passes on all 17, so the 12 is counted twice. `h` ends up right, and everything before it is wrong.


# %%
def recursing(node: graph.Node, grads: Grads) -> Grads:
    for source, share in shares(node, grads[node]):
        grads[source] += share
        report(node, source, share, grads)
        recursing(source, grads)
    return grads


print("plain recursion:")
recursed = recursing(*start(y))

# %% [markdown]
# ## Where the numbers part
#
# Nudging $x$ settles it, with no calculus at all. Neither mistake shows on a graph in which each value is
# used once, and that is why both are so easy to make.

# %%
print(f"\n{'':10}{'right':>12}{'overwriting':>14}{'recursion':>12}")
for node in right:
    print(f"dy/d{node.label:6}{right[node]:12g}{overwritten[node]:14g}{recursed[node]:12g}")

above, below = ((3 * t) ** 2 + 5 * (3 * t) for t in (2.001, 1.999))
nudged = (above - below) / 0.002
print(f"nudging x by 0.001 each way gives dy/dx = {nudged:.4f}\n")
print(viz.explain(y, x))
viz.steps(y, out / "steps.html")

# %% [markdown]
# ## Recursion can be right, but not quick
#
# Pass on only the new share, and not the total so far. That follows each path on its own, as the chain rule
# above does, and it gets 51. But every further diamond doubles the number of paths, and a real network is
# full of diamonds. Waiting for the sum is what lets backpropagation cross each edge just once.


# %%
def path_by_path(node: graph.Node, grad: float, grads: Grads) -> int:
    """Fill `grads`, and return the number of edges crossed."""
    crossed = 0
    for source, share in shares(node, grad):
        grads[source] += share
        crossed += 1 + path_by_path(source, share, grads)
    return crossed


root, by_paths = start(y)
path_by_path(root, 1.0, by_paths)
print("path by path:", ", ".join(f"dy/d{node.label} = {by_paths[node]:g}" for node in right))

print("\ndiamonds   edges crossed path by path   in order")
work = {}
top = Tensor(1.0, requires_grad=True)
for diamonds in range(1, 13):
    top = top.sin() + top.cos()
    if diamonds % 3 == 0:
        root, grads = start(top)
        work[diamonds] = path_by_path(root, 1.0, grads), sum(len(n.edges) for n in graph.ancestors([root]))
        print(f"{diamonds:8}{work[diamonds][0]:29,}{work[diamonds][1]:11}")

# %% [markdown]
# ## Try it
#
# What does each mistake make of `y = x * x`, the smallest diamond of all? Then read `walk` in
# `tinygrad_edu/graph.py`, and find the sort and the sum.

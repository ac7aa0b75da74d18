# %% [markdown]
# # Lesson 3: backpropagation in four equations
#
# Layer $l$ computes $z^l = W^l a^{l-1} + b^l$ and $a^l = \sigma(z^l)$, where $\sigma$ is the sigmoid. One
# example costs $C_x = \frac12 \lVert a^L - y \rVert^2$, and the whole cost $C$ is the mean over the examples.
#
# Call $\delta = \partial C_x / \partial z$ the *error* of a neuron. Four equations give every gradient:
#
# 1. The last layer's error: $\delta^L = (a^L - y) \odot \sigma'(z^L)$
# 2. One layer back: $\delta^l = ((W^{l+1})^T \delta^{l+1}) \odot \sigma'(z^l)$
# 3. The weights: $\partial C_x / \partial W^l = \delta^l (a^{l-1})^T$
# 4. The biases: $\partial C_x / \partial b^l = \delta^l$
#
# Our network reads a number from 0 to 3 as two bits, and should light up that one of its four outputs.

# %%
from itertools import pairwise, product
from pathlib import Path

import matplotlib.pyplot as plt

from tinygrad_edu import Tensor, autograd, eye, float64, manual_seed, nn, no_grad, rand, stack, viz

out = Path("out/lesson3")
out.mkdir(parents=True, exist_ok=True)
manual_seed(0)

X = Tensor([[0, 0], [0, 1], [1, 0], [1, 1]], dtype=float64)
Y = eye(4, dtype=float64)
sizes = [2, 5, 5, 4]
W = [rand(m, n, dtype=float64, requires_grad=True) for n, m in pairwise(sizes)]  # each in [0, 1]
b = [rand(m, dtype=float64, requires_grad=True) for m in sizes[1:]]


def forward(X: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """z and a of every layer, with one row for each example. The input is a[0]."""
    z, a = [], [X]
    for weight, bias in zip(W, b):
        z.append(nn.functional.linear(a[-1], weight, bias))
        a.append(z[-1].sigmoid())
    return z, a


def cost(output: Tensor, Y: Tensor) -> Tensor:
    return ((output - Y) ** 2).sum() / (2 * len(Y))


# %% [markdown]
# ## By the equations, and by autograd
#
# The sigmoid's slope is $\sigma'(z) = a(1 - a)$. Examples are rows here, so $W^T \delta$ is written
# `delta @ W`. Autograd keeps the gradient of an inner tensor only if `retain_grad()` asks for it. As $C$ is a
# mean over $N$ examples, `z.grad` is $\delta / N$.

# %%
z, a = forward(X)
for layer in z:
    layer.retain_grad()
cost(a[-1], Y).backward()

N = len(X)
with no_grad():
    delta = [(a[3] - Y) * a[3] * (1 - a[3])]  # equation 1
    for k in (2, 1):
        delta.insert(0, (delta[0] @ W[k]) * a[k] * (1 - a[k]))  # equation 2
    dW = [delta[k].T @ a[k] / N for k in range(3)]  # equation 3, averaged over the examples
    db = [delta[k].mean(0) for k in range(3)]  # equation 4, likewise


def compare(name: str, ours: Tensor, autograds: Tensor | None) -> None:
    assert autograds is not None
    left, right = (" ".join(f"{v:9.6f}" for v in t.flatten()[-3:].tolist()) for t in (ours, autograds))
    print(f"{name:10}{left}  |  {right}  |  {(ours - autograds).abs().max():.0e}")


print(f"{'':10}{'equations (last 3 entries)':^29}  |  {'autograd':^29}  |  largest gap")
for k in (2, 1, 0):
    compare(f"delta{k + 1}/N", delta[k] / N, z[k].grad)
    compare(f"dW{k + 1}", dW[k], W[k].grad)
    compare(f"db{k + 1}", db[k], b[k].grad)

# %% [markdown]
# ## The error flows back
#
# Here is $\delta$ in each neuron, for the last example. A line is as thick as the share that it carries back.
# Each layer multiplies the error by $\sigma'$, which is at most ¼, so the early layers hear the least.

# %%
figure, ax = plt.subplots(figsize=(8, 4.6), layout="constrained")
heights = [[(size - 1) / 2 - i for i in range(size)] for size in sizes]
for k in range(3):
    for i, j in product(range(sizes[k + 1]), range(sizes[k])):
        share = abs(float(W[k][i, j] * delta[k][-1, i])) if k else 0
        ax.plot([k, k + 1], [heights[k][j], heights[k + 1][i]], color="#999999", linewidth=0.3 + 40 * share)
    errors = delta[k][-1].tolist()
    ax.scatter([k + 1] * len(errors), heights[k + 1], 1900, errors, cmap="PuOr_r", vmin=-0.14, vmax=0.14,
               edgecolors="black", zorder=3)  # fmt: skip
    for height, error in zip(heights[k + 1], errors):
        ax.text(k + 1, height, f"{error:.4f}", ha="center", va="center", size=9)
ax.scatter([0, 0], heights[0], 1900, "white", edgecolors="black", zorder=3)
for height, value in zip(heights[0], X[-1].tolist()):
    ax.text(0, height, f"x = {value:g}", ha="center", va="center", size=9)
ax.set_xticks(range(4), ["input", "δ¹", "←  δ²", "←  δ³"], size=13)
ax.set(title="The error δ, flowing from right to left", xlim=(-0.3, 3.3), ylim=(-2.5, 2.5), yticks=[])
ax.set_frame_on(False)
figure.savefig(out / "errors.png")

# %% [markdown]
# Autograd does the same in smaller steps. Going back through a sigmoid is "$\odot\,\sigma'(z)$", and going
# back through a linear layer is "$W^T \delta$" together with equations 3 and 4.

# %%
(z1, z2, z3), (x, a1, a2, a3) = forward(X[-1:])
(W1, W2, W3), (b1, b2, b3) = W, b  # the picture takes its names from our variables
C = cost(a3, Y[-1:])
viz.steps(C, out / "steps.html")

# %% [markdown]
# ## The gradient of a mean is the mean of the gradients
#
# That is why equations for one example are enough, and why a small batch can stand in for all the data.
# `autograd.grad` returns a gradient and leaves `.grad` alone.

# %%
each = [autograd.grad(cost(forward(X[[i]])[1][-1], Y[[i]]), W1)[0] for i in range(N)]
mean_of_gradients = stack(each).mean(0)
print(f"{'':10}{'mean over the examples':^29}  |  {'whole cost':^29}  |  largest gap")
compare("dW1", mean_of_gradients, W1.grad)

# %% [markdown]
# ## Gradient descent
#
# Move every weight a little against its gradient, and repeat. The cost drops at once to 0.375, by
# answering ¼ to everything, and then stalls for a while: weights in [0, 1] make the neurons of a layer much
# alike, and push the sigmoids to where they are flat.

# %%
costs = []
for step in range(2001):
    C = cost(forward(X)[1][-1], Y)
    gradients = autograd.grad(C, W + b)
    with no_grad():
        for parameter, gradient in zip(W + b, gradients):
            parameter -= 5 * gradient
    costs.append(C.item())
    if step % 400 == 0:
        print(f"step {step:4}   cost {C:.4f}")

answers = forward(X)[1][-1].argmax(1).tolist()
print("00, 01, 10 and 11 are read as", answers)
figure, ax = plt.subplots(figsize=(6, 3.5), layout="constrained")
ax.semilogy(costs)
ax.set(title="Gradient descent", xlabel="step", ylabel="cost")
figure.savefig(out / "cost.png")

# %% [markdown]
# ## Why deep sigmoid networks are hard to train
#
# Apply equation 2 eight times, and little of the error is left. Try `nn.Tanh` and `nn.ReLU` here.

# %%
deep = nn.MLP([2, *[16] * 8, 4], nn.Sigmoid)
viz.gradient_flow(deep, X, Y, out / "vanishing.png")

# %% [markdown]
# # Lesson 1: layers and the MLP, by hand
#
# A neuron weighs its inputs, adds a bias and bends the result. A layer is several neurons that read the same
# inputs: $h = \varphi(Wx + b)$, with one row of $W$ for each neuron. A multi-layer perceptron (MLP) feeds one
# layer into the next. We build one small network three times, and get the same numbers each time:
#
# $$h = \mathrm{relu}(W_1 x + b_1), \qquad y = W_2 h + b_2$$
#
# $$x = \begin{bmatrix} 1 \\ 2 \end{bmatrix} \quad
# W_1 = \begin{bmatrix} 1 & 0 \\ 0.5 & -0.5 \end{bmatrix} \quad b_1 = \begin{bmatrix} 0 \\ 1 \end{bmatrix}
# \quad W_2 = \begin{bmatrix} 1 & 2 \end{bmatrix} \quad b_2 = -0.5$$
#
# Work out $y$ on paper before you go on.

# %%
from pathlib import Path

from tinygrad_edu import Tensor, nn, no_grad, viz

out = Path("out/lesson1")
out.mkdir(parents=True, exist_ok=True)

# %% [markdown]
# ## Neuron by neuron
#
# Every number is a tensor of its own. With `requires_grad=True`, each op notes what it was given, and
# `y.backward()` goes back through those notes. It leaves in each `.grad` how fast $y$ grows with that number.

# %%
x1, x2 = (Tensor(value, requires_grad=True) for value in (1, 2))
w11, w12, c1 = (Tensor(value, requires_grad=True) for value in (1, 0, 0))  # the first hidden neuron
w21, w22, c2 = (Tensor(value, requires_grad=True) for value in (0.5, -0.5, 1))  # the second
v1, v2, c3 = (Tensor(value, requires_grad=True) for value in (1, 2, -0.5))  # the output neuron

z1 = w11 * x1 + w12 * x2 + c1
z2 = w21 * x1 + w22 * x2 + c2
h1, h2 = z1.relu(), z2.relu()
y = v1 * h1 + v2 * h2 + c3
y.backward()

print(f"h = [{h1:g}, {h2:g}]   y = {y:g}")
print(
    f"dW1 = [[{w11.grad:g}, {w12.grad:g}], [{w21.grad:g}, {w22.grad:g}]]   db1 = [{c1.grad:g}, {c2.grad:g}]"
)
print(f"dW2 = [[{v1.grad:g}, {v2.grad:g}]]   db2 = [{c3.grad:g}]   dx = [{x1.grad:g}, {x2.grad:g}]")
viz.draw(y, out / "neurons.png")

# %% [markdown]
# Why is the gradient of `x1` 2? It reaches $y$ along two paths, one through each hidden neuron. Multiply the
# slopes along each path, and add the paths up. That is the chain rule.

# %%
print(viz.explain(y, x1))

# %% [markdown]
# ## With matrices
#
# One matrix product does the work of all the neurons of a layer. The graph shrinks, and each gradient has the
# shape of the tensor that it belongs to.

# %%
x = Tensor([1, 2], requires_grad=True)
W1 = Tensor([[1, 0], [0.5, -0.5]], requires_grad=True)
b1 = Tensor([0, 1], requires_grad=True)
W2 = Tensor([[1, 2]], requires_grad=True)
b2 = Tensor([-0.5], requires_grad=True)

z = W1 @ x + b1
h = z.relu()
y = W2 @ h + b2
y.backward()

print(f"z = {z.tolist()}   h = {h.tolist()}   y = {y.tolist()}")
for name, tensor in {"dW1": W1, "db1": b1, "dW2": W2, "db2": b2, "dx": x}.items():
    print(name, "=", tensor.grad)
viz.draw(y, out / "matrices.png")

# %% [markdown]
# Step through the same graph, forward and then backward. Try to say each gradient before it appears. For
# a version to fill in on paper, use `viz.draw(y, hide="grads")`.

# %%
viz.steps(y, out / "steps.html")

# %% [markdown]
# ## With modules
#
# `nn.Linear` holds a $W$ and a $b$, and `nn.Sequential` chains layers. Weights start out random, so we copy
# ours in, under `no_grad()` because that copy is no part of the network. Modules take a batch, with one
# example in each row, so one example has shape (1, 2) and its output has shape (1, 1).

# %%
mlp = nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 1))
with no_grad():
    mlp[0].weight.copy_(W1)
    mlp[0].bias.copy_(b1)
    mlp[2].weight.copy_(W2)
    mlp[2].bias.copy_(b2)

batch = Tensor([[1, 2]], requires_grad=True)
output = mlp(batch)
output.backward()

print(f"output = {output.tolist()}, of shape {tuple(output.shape)}")
print("parameters:", sum(p.numel() for p in mlp.parameters()))
for name, parameter in mlp.named_parameters():
    print(f"{name}.grad =", parameter.grad)
viz.draw(output, out / "modules.png", model=mlp)

# %% [markdown]
# ## Try it
#
# Set the second entry of `b1` to 0. Which gradients become 0, and why? `viz.explain(y, W1, index=(1, 0))`
# knows.

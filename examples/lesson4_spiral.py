# %% [markdown]
# # Lesson 4: stretching space, and the spiral
#
# A network moves points. Its linear layers turn and stretch the space, and its activations bend it. Training
# looks for the motion after which straight lines can separate the classes.

# %%
from pathlib import Path

import matplotlib.pyplot as plt

from tinygrad_edu import cuda, datasets, device, linalg, manual_seed, nn, no_grad, optim, randn, viz

out = Path("out/lesson4")
out.mkdir(parents=True, exist_ok=True)
manual_seed(0)

# %% [markdown]
# ## A matrix turns, scales and turns
#
# Every matrix is a product $W = U S V^T$, its singular value decomposition. $V^T$ rotates or reflects, $S$
# scales the two axes by $s_1$ and $s_2$, and $U$ rotates or reflects again. So a circle always becomes an
# ellipse, and straight lines stay straight.

# %%
cloud = randn(600, 2)
W = randn(2, 2)
U, S, Vh = linalg.svd(W)
print(f"W =\n{W}\nsingular values: {S}\nU S V^T =\n{U * S @ Vh}")
viz.linear_map(W, path=out / "svd.png", steps=True)

# %% [markdown]
# `nn.Linear(2, 2, bias=False)` is such a matrix and nothing more.

# %%
linear = nn.Linear(2, 2, bias=False)
with no_grad():
    linear.weight.copy_(W)
gap = (linear(cloud) - cloud @ W.T).abs().max().item()
print(f"largest gap between the layer and the matrix: {gap:g}")
viz.linear_map(linear, cloud, out / "linear.png")

# %% [markdown]
# ## tanh squashes the plane into a square
#
# $\tanh(s x)$ keeps each coordinate between -1 and 1. Near 0 it is almost linear. The larger $s$ is, the more
# points land on the edges and in the corners, where the slope, and so the gradient, is almost 0.

# %%
figure, axes = plt.subplots(1, 3, figsize=(10, 3.6), layout="constrained")
pictures = {"x": cloud, "tanh(x)": cloud.tanh(), "tanh(5x)": (5 * cloud).tanh()}
for ax, (title, points) in zip(axes, pictures.items()):
    ax.scatter(*points.T.tolist(), s=9, c=cloud[:, 0].tolist(), cmap="viridis")
    ax.set(title=title, box_aspect=1)
figure.savefig(out / "tanh.png")

on_edge = {s: ((s * cloud).tanh().abs().amax(1) > 0.99).float().mean().item() for s in (1, 5)}
print(f"within 0.01 of the square's edge: {on_edge[1]:.0%} for s = 1, and {on_edge[5]:.0%} for s = 5")

# %% [markdown]
# ## Together they bend it
#
# Even untrained, Linear, Tanh, Linear turns straight lines into curves. Without the Tanh, the two matrices
# would multiply into one, and the grid would stay straight.

# %%
untrained = nn.Sequential(nn.Linear(2, 5), nn.Tanh(), nn.Linear(5, 2))
viz.stretch(untrained, cloud, path=out / "untrained.png")

# %% [markdown]
# ## The spiral
#
# Arm $c$ of $C$ is made of the points $(t \sin\theta, t \cos\theta)$ for $t$ from 0 to 1, with
# $\theta = \frac{2\pi}{C}(c + 2t)$ plus a little noise. No straight line separates one arm from the rest.
#
# Our network goes up to 100 dimensions, bends there, and comes back down to 2, so that we can look. The last
# layer then gives each of the five classes a score. We train it twice: with its ReLU, and without.

# %%
where = device("cuda:0" if cuda.is_available() else "cpu")
X, y = (tensor.to(where) for tensor in datasets.spiral())
fresh_X, fresh_y = (tensor.to(where) for tensor in datasets.spiral())


def trained(activation: nn.Module) -> nn.Sequential:
    model = nn.Sequential(nn.Linear(2, 100), activation, nn.Linear(100, 2), nn.Linear(2, 5)).to(where)
    optimizer = optim.Adam(model.parameters(), lr=0.01)
    for _ in range(1000):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(X), y).backward()
        optimizer.step()
    return model


models = {"with ReLU": trained(nn.ReLU()), "without": trained(nn.Identity())}
accuracy = {}
figure, axes = plt.subplots(1, 2, figsize=(11, 4.8), layout="constrained")
for ax, (name, model) in zip(axes, models.items()):
    accuracy[name] = (model(fresh_X).argmax(1) == fresh_y).float().mean().item()
    print(f"{name}: {accuracy[name]:.1%} of fresh points right")
    viz.decision_boundary(model, X, y, ax=ax, title=name)
figure.savefig(out / "boundaries.png")

# %% [markdown]
# ## The arms come apart
#
# Follow the points through the trained network. In the 2-D layer the arms lie apart. The score of a class is
# the dot product of a point with that class's row of the last weight matrix, plus a bias. So each row is an
# arrow that points toward its class, and the borders between the classes are straight.

# %%
viz.stretch(models["with ReLU"], X, y, out / "stretch.gif")

# %% [markdown]
# ## Try it
#
# How few hidden units are enough? And what becomes of the picture with `nn.Tanh()`?

"""Make the pictures of docs/pictures.md: `python docs/make_pictures.py`."""

from pathlib import Path

from PIL import Image

from tinygrad_edu import Tensor, datasets, manual_seed, nn, optim, randn, viz

IMAGES = Path(__file__).parent / "images"


def neuron() -> None:
    x = Tensor([2.0, -1.0])
    w = Tensor([0.5, 1.5], requires_grad=True)
    b = Tensor(1.0, requires_grad=True)
    z = w @ x + b
    h = z.tanh()
    loss = (h - 1) ** 2
    loss.backward()
    viz.draw(loss, IMAGES / "neuron.png")
    viz.draw(loss, IMAGES / "worksheet.png", hide="grads")


def steps() -> None:
    x = Tensor([[1.0, 2.0], [0.5, -3.0]])
    b = Tensor([1.0, 0.5], requires_grad=True)
    z = x + b
    h = z.relu()
    loss = (h * z).sum()
    viz.steps(loss, IMAGES / "steps.gif")


def spiral() -> None:
    X, y = datasets.spiral(seed=0)
    model = nn.Sequential(nn.Linear(2, 100), nn.ReLU(), nn.Linear(100, 2), nn.Linear(2, 5))
    optimizer = optim.Adam(model.parameters(), lr=0.01)
    for _ in range(100):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(X), y).backward()
        optimizer.step()
    logits = model(X)
    loss = nn.functional.cross_entropy(logits, y)
    loss.backward(retain_graph=True)
    viz.draw(loss, IMAGES / "spiral_graph.png", model=model)


def residual() -> None:
    class Residual(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.norm, self.mlp = nn.LayerNorm(16), nn.MLP([16, 64, 16])

        def forward(self, x: Tensor) -> Tensor:
            h = x + self.mlp(self.norm(x))
            return h

    model, x = nn.Sequential(Residual(), Residual()), randn(8, 16)
    loss = (model(x) ** 2).mean()
    loss.backward()
    viz.draw(loss, IMAGES / "block.png", model=model, depth=2)


if __name__ == "__main__":
    manual_seed(0)
    for make in neuron, steps, spiral, residual:
        make()
    for name in "neuron", "worksheet", "spiral_graph", "block":  # a palette keeps the repository small
        path = IMAGES / f"{name}.png"
        Image.open(path).convert("RGB").quantize(256, Image.Quantize.MEDIANCUT).save(path, optimize=True)

"""Train a small network to tell the five arms of a spiral apart, and draw what it learned.

python examples/spiral.py [--device cuda] [--steps 1000] [--seed 1] [--out out]
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from tqdm import trange

import tinygrad_edu
from tinygrad_edu import Tensor, cuda, datasets, nn, optim, viz


def make_model() -> nn.Sequential:
    """The 2-D layer before the last is there to be drawn."""
    return nn.Sequential(nn.Linear(2, 100), nn.ReLU(), nn.Linear(100, 2), nn.Linear(2, 5))


def train(model: nn.Module, X: Tensor, y: Tensor, steps: int) -> list[float]:
    """Take `steps` steps of Adam on all the points, and return the loss before each."""
    criterion = nn.CrossEntropyLoss()
    optimizer = optim.Adam(model.parameters(), lr=0.01)

    @tinygrad_edu.compile
    def step(x: Tensor, y: Tensor) -> Tensor:
        optimizer.zero_grad()
        loss: Tensor = criterion(model(x), y)
        loss.backward()
        optimizer.step()
        return loss.detach()

    losses = []
    progress = trange(steps, desc=f"Training on {X.device}", unit="step")
    for i in progress:
        losses.append(step(X, y))
        if i % 100 == 0 or i == steps - 1:  # reading a value waits for the GPU, so do it seldom
            progress.set_postfix(loss=f"{losses[-1].item():.4f}", refresh=False)
    return [loss.item() for loss in losses]


def accuracy(model: nn.Module, X: Tensor, y: Tensor) -> float:
    """The share of the points whose own class scores highest."""
    with tinygrad_edu.no_grad():
        return float((model(X).argmax(1) == y).float().mean())


def save_pictures(model: nn.Sequential, X: Tensor, y: Tensor, losses: list[float], out: Path) -> None:
    """Save the decision boundary, the embedding, the loss curve and the backprop graph in `out`."""
    viz.decision_boundary(model, X, y, out / "decision_boundary.png", title="The class picked at each point")
    embedding = model[:-1](X)
    viz.decision_boundary(
        model[-1], embedding, y, out / "embedding.png", title="The same points in the 2-D layer"
    )

    figure = Figure((5.9, 3.8), dpi=110, layout="constrained")
    ax = figure.subplots()
    ax.semilogy(losses, color="#0072B2")
    ax.set(title="Training loss", xlabel="step", ylabel="cross-entropy")
    ax.grid(alpha=0.3)
    figure.savefig(out / "loss.png")

    # A pass over two points near the crowded centre is small enough for the graph to keep every number.
    points, labels = X[[10, 410]], y[[10, 410]]
    model.zero_grad()
    scores = model(points)
    loss = nn.functional.cross_entropy(scores, labels)
    loss.backward(retain_graph=True)
    viz.draw(loss, out / "graph.png", model=model)


def main(argv: Sequence[str] | None = None) -> float:
    """Train, report and draw. Returns the accuracy on fresh points."""
    parser = argparse.ArgumentParser(description="Train a network on the spiral, and draw what it learned.")
    parser.add_argument("--device", help="cpu or cuda (default: the GPU if there is one)")
    parser.add_argument("--steps", type=int, default=1000, help="training steps (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=1, help="for points and weights (default: %(default)s)")
    parser.add_argument("--out", type=Path, default="out", help="the pictures' folder (default: %(default)s)")
    args = parser.parse_args(argv)
    if args.steps < 1:
        parser.error(f"--steps must be at least 1, not {args.steps}")

    tinygrad_edu.manual_seed(args.seed)
    try:  # fail now, and not after training
        device = tinygrad_edu.device(args.device or ("cuda:0" if cuda.is_available() else "cpu"))
        model = make_model().to(device)
        args.out.mkdir(parents=True, exist_ok=True)
    except (RuntimeError, OSError) as error:
        parser.error(str(error))
    X, y = (tensor.to(device) for tensor in datasets.spiral())
    fresh_X, fresh_y = (tensor.to(device) for tensor in datasets.spiral())

    losses = train(model, X, y, args.steps)
    fresh = accuracy(model, fresh_X, fresh_y)
    print(f"Accuracy: {accuracy(model, X, y):.1%} on the training points, {fresh:.1%} on fresh points")
    save_pictures(model, X, y, losses, args.out)
    print(f"Saved decision_boundary.png, embedding.png, loss.png and graph.png in {args.out}")
    return fresh


if __name__ == "__main__":
    main()

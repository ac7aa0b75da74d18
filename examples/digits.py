"""Train an MLP to read handwritten digits. The 8 by 8 images come with scikit-learn.

python examples/digits.py [--device cuda] [--epochs 30] [--seed 0]

The data is the Optical Recognition of Handwritten Digits set by E. Alpaydin and C. Kaynak.
"""

import argparse
from collections.abc import Sequence

from sklearn.datasets import load_digits

import tinygrad_edu as torch
from tinygrad_edu import Tensor, nn

BATCH = 32


def train(model: nn.Module, X: Tensor, y: Tensor, epochs: int) -> None:
    """Go through the examples `epochs` times, in small batches and in a new order each time."""
    criterion = nn.CrossEntropyLoss(label_smoothing=0.1)  # a network this size would learn them by heart
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for epoch in range(1, epochs + 1):
        for batch in torch.randperm(len(X), device=X.device).split(BATCH):
            optimizer.zero_grad()
            criterion(model(X[batch]), y[batch]).backward()
            optimizer.step()
        if epoch % 5 == 0 or epoch == epochs:
            with torch.no_grad():
                print(f"epoch {epoch:3}: loss {criterion(model(X), y):.4f}")


def main(argv: Sequence[str] | None = None) -> float:
    """Train on three quarters of the digits. Returns the accuracy on the rest."""
    parser = argparse.ArgumentParser(description="Train an MLP on handwritten digits.")
    parser.add_argument(
        "--device", default="cuda" if torch.cuda.is_available() else "cpu", help="cpu or cuda"
    )
    parser.add_argument("--epochs", type=int, default=30, help="passes over the data (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="for the split and the weights")
    args = parser.parse_args(argv)

    torch.manual_seed(args.seed)
    try:
        model = nn.MLP([64, 128, 64, 10]).to(args.device)
    except RuntimeError as error:
        parser.error(str(error))
    pixels, labels = load_digits(return_X_y=True)
    X = torch.tensor(pixels / 16, dtype=torch.float32, device=args.device)
    y = torch.tensor(labels, device=args.device)
    seen, held_out = torch.randperm(len(X), device=args.device).split(len(X) * 3 // 4)

    train(model, X[seen], y[seen], args.epochs)
    with torch.no_grad():
        accuracy = float((model(X[held_out]).argmax(1) == y[held_out]).float().mean())
    print(f"Accuracy on {len(held_out)} held-out digits: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()

"""Train a convolutional network on scikit-learn's handwritten digits, with a DataLoader and a schedule.

python examples/digits_cnn.py [--device cuda] [--epochs 12] [--seed 0]

The data is the Optical Recognition of Handwritten Digits set by E. Alpaydin and C. Kaynak.
"""

import argparse
from collections.abc import Iterable, Sequence
from typing import Any

from sklearn.datasets import load_digits

import tinygrad_edu as torch
from tinygrad_edu import nn
from tinygrad_edu.utils.data import DataLoader, TensorDataset, random_split


def block(inputs: int, outputs: int) -> nn.Sequential:
    """Look for `outputs` patterns in each 3 by 3 patch, then halve the image's sides."""
    convolution = nn.Conv2d(inputs, outputs, 3, padding="same", bias=False)  # batch norm brings the bias
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2))


def make_model() -> nn.Sequential:
    """From (1, 8, 8) to (16, 4, 4) to (32, 2, 2) to a score for each digit."""
    return nn.Sequential(
        block(1, 16), block(16, 32), nn.Flatten(), nn.Dropout(0.2), nn.Linear(32 * 2 * 2, 10)
    )


def train_epoch(model: nn.Module, batches: Iterable[Any], optimizer: torch.optim.Optimizer) -> float:
    """Take a step for each batch, and return their mean loss."""
    model.train()
    losses = []
    for images, labels in batches:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return float(torch.stack(losses).mean())


@torch.no_grad()
def evaluate(model: nn.Module, batches: Iterable[Any]) -> float:
    """The share of the images that the model reads correctly."""
    model.eval()  # dropout stops, and batch norm uses its running statistics
    return float(torch.cat([model(images).argmax(1) == labels for images, labels in batches]).float().mean())


def main(argv: Sequence[str] | None = None) -> float:
    """Train, and return the accuracy on the quarter of the digits that was held out."""
    parser = argparse.ArgumentParser(description="Train a convolutional network on handwritten digits.")
    parser.add_argument("--device", help="cpu or cuda (default: the GPU if there is one)")
    parser.add_argument("--epochs", type=int, default=12, help="passes over the data (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="for the split, the weights and dropout")
    args = parser.parse_args(argv)
    if args.epochs < 1:
        parser.error(f"--epochs must be at least 1, not {args.epochs}")
    device = args.device or ("cuda" if torch.cuda.is_available() else "cpu")

    torch.manual_seed(args.seed)
    digits = load_digits()
    try:
        images = torch.tensor(digits.images / 16, dtype=torch.float32, device=device).unsqueeze(1)
    except RuntimeError as error:
        parser.error(str(error))
    seen, held_out = random_split(
        TensorDataset(images, torch.tensor(digits.target, device=device)), [0.75, 0.25]
    )

    model = make_model().to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs)
    for epoch in range(1, args.epochs + 1):
        loss = train_epoch(model, DataLoader(seen, batch_size=32, shuffle=True), optimizer)
        schedule.step()
        accuracy = evaluate(model, DataLoader(held_out, batch_size=256))
        print(f"epoch {epoch:3}: loss {loss:.4f}, held-out accuracy {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()

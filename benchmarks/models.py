"""Models as a course would write them. `torch` is the library to use: PyTorch or tinygrad_edu."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

VOCABULARY, CONTEXT, WIDTH, HEADS, BLOCKS = 65, 32, 64, 4, 2
DROPOUT = 0.2
NEURONS = 4


def mlp(torch: Any, sizes: Sequence[int], activation: str = "ReLU") -> Any:
    """Linear layers with an activation between them."""
    nn = torch.nn
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), getattr(nn, activation)())]
    return nn.Sequential(*layers[:-1])


def embedding_mlp(torch: Any) -> Any:
    """Predicts a letter from the three before it."""
    nn = torch.nn
    return nn.Sequential(nn.Embedding(27, 10), nn.Flatten(), *mlp(torch, (30, 200, 27), "Tanh"))


def regularised_mlp(torch: Any) -> Any:
    """Two hidden layers, each with batch norm and dropout."""
    nn = torch.nn

    def hidden(inputs: int) -> list[Any]:
        return [nn.Linear(inputs, 128, bias=False), nn.BatchNorm1d(128), nn.ReLU(), nn.Dropout(DROPOUT)]

    return nn.Sequential(*hidden(64), *hidden(128), nn.Linear(128, 10))


def lenet(torch: Any) -> Any:
    """LeNet-5 for 28 by 28 images, with ReLU and max pooling."""
    nn = torch.nn
    first = [nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)]
    second = [nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*first, *second, nn.Flatten(), *mlp(torch, (400, 120, 84, 10)))


def transformer(torch: Any) -> Any:
    """A small GPT. It gives one row of logits for each token of the batch."""
    nn = torch.nn

    class Block(nn.Module):  # type: ignore[misc, name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
            self.qkv, self.project = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
            self.mlp = mlp(torch, (WIDTH, 4 * WIDTH, WIDTH), "GELU")

        def forward(self, x: Any) -> Any:
            parts = self.qkv(self.norm1(x)).split(WIDTH, dim=2)
            q, k, v = (part.view(len(x), CONTEXT, HEADS, -1).transpose(1, 2) for part in parts)
            mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.project(mixed.transpose(1, 2).reshape(x.shape))
            return x + self.mlp(self.norm2(x))

    class Transformer(nn.Module):  # type: ignore[misc, name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.tokens = nn.Embedding(VOCABULARY, WIDTH)
            self.positions = nn.Parameter(0.02 * torch.randn(CONTEXT, WIDTH))
            self.blocks = nn.Sequential(*(Block() for _ in range(BLOCKS)))
            self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY)

        def forward(self, tokens: Any) -> Any:
            x = self.blocks(self.tokens(tokens) + self.positions)
            return self.head(self.norm(x)).view(-1, VOCABULARY)

    return Transformer()


def neurons(weights: Sequence[Any], point: Sequence[Any], activation: Callable[[Any], Any]) -> Any:
    """A network with two inputs, one hidden layer and one output, computed one scalar at a time."""
    out, (x1, x2) = weights[-1], point
    for start in range(0, len(weights) - 1, 4):
        w1, w2, bias, outgoing = weights[start : start + 4]
        out = out + outgoing * activation(w1 * x1 + w2 * x2 + bias)
    return out


def scalar_network(torch: Any) -> Any:
    """`neurons` as a module, with a 0-d parameter for each weight."""

    class Scalars(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            for i in range(4 * NEURONS + 1):
                setattr(self, f"w{i}", torch.nn.Parameter(0.5 * torch.randn(())))

        def forward(self, points: Any) -> Any:
            weights = list(self.parameters())
            return torch.stack([neurons(weights, (p[0], p[1]), torch.tanh) for p in points.unbind()])

    return Scalars()

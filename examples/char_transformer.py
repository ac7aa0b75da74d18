"""Train a small GPT to predict the next character of a text, and let it write.

python examples/char_transformer.py [--device cuda] [--steps 1200] [--seed 0] [--text FILE]

By default it reads the Python language reference (by the Python Software Foundation), which ships with
Python for `help()`.
"""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path
from pydoc_data.topics import topics

import tinygrad_edu as torch
import tinygrad_edu.nn.functional as F
from tinygrad_edu import Tensor, nn

CONTEXT = 32  # how many characters the model sees
WIDTH, HEADS, BLOCKS = 64, 4, 2
BATCH = 24


class Attention(nn.Module):
    """Lets each position gather what it needs from the positions before it."""

    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.project = nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        batch, length, _ = x.shape
        # Queries, keys and values, each of shape (batch, HEADS, length, WIDTH / HEADS).
        q, k, v = (
            part.view(batch, length, HEADS, -1).transpose(1, 2) for part in self.qkv(x).split(WIDTH, 2)
        )
        gathered = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        output: Tensor = self.project(gathered.transpose(1, 2).reshape(batch, length, WIDTH))
        return output


class Block(nn.Module):
    """Attention, then an MLP. Each adds to its input, which gives gradients a short way back."""

    def __init__(self) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(WIDTH), Attention())
        self.think = nn.Sequential(nn.LayerNorm(WIDTH), nn.MLP([WIDTH, 4 * WIDTH, WIDTH], nn.GELU))

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attend(x)
        output: Tensor = x + self.think(x)
        return output


class GPT(nn.Module):
    """From characters (batch, length) to scores for the character after each: (batch, length, alphabet)."""

    def __init__(self, alphabet: int) -> None:
        super().__init__()
        self.characters = nn.Embedding(alphabet, WIDTH)
        self.positions = nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(*[Block() for _ in range(BLOCKS)])
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, alphabet))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.characters(tokens) + self.positions(torch.arange(tokens.shape[1], device=tokens.device))
        scores: Tensor = self.head(self.blocks(x))
        return scores


def sample_loss(model: GPT, text: Tensor, count: int) -> Tensor:
    """The loss on `count` passages from random places. Each character is the target of the one before."""
    starts = torch.randint(len(text) - CONTEXT, (count, 1), device=text.device)
    passages = text[starts + torch.arange(CONTEXT + 1, device=text.device)]
    return F.cross_entropy(model(passages[:, :-1]).flatten(0, 1), passages[:, 1:].flatten())


def train(model: GPT, text: Tensor, steps: int) -> None:
    """AdamW, with a learning rate that falls along a cosine."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for step in range(1, steps + 1):
        optimizer.zero_grad()
        loss = sample_loss(model, text, BATCH)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step:5}: loss {loss:.3f}")


@torch.no_grad()
def write(model: GPT, start: Tensor, length: int, temperature: float = 0.7) -> Tensor:
    """Go on from `start`, drawing one character at a time. A lower temperature takes fewer risks."""
    tokens = start
    for _ in range(length):
        scores = model(tokens[None, -CONTEXT:])[0, -1]
        tokens = torch.cat([tokens, torch.multinomial(F.softmax(scores / temperature, dim=0), 1)])
    return tokens


def main(argv: Sequence[str] | None = None) -> float:
    """Train and write. Returns the loss on the last tenth of the text, which training does not see."""
    parser = argparse.ArgumentParser(description="Train a character-level transformer, and let it write.")
    parser.add_argument("--steps", type=int, default=1200, help="training steps (default: %(default)s)")
    parser.add_argument("--text", type=Path, help="a UTF-8 file (default: the Python language reference)")
    parser.add_argument("--device", help="cpu or cuda (default: the GPU if there is one)")
    parser.add_argument("--seed", type=int, default=0, help="for the weights, the batches and the writing")
    args = parser.parse_args(argv)
    if args.steps < 1:
        parser.error(f"--steps must be at least 1, not {args.steps}")

    try:
        text = args.text.read_text("utf-8") if args.text else " ".join(" ".join(topics.values()).split())
        alphabet = sorted(set(text))
        number = {character: i for i, character in enumerate(alphabet)}
        device = args.device or ("cuda" if torch.cuda.is_available() else "cpu")
        tokens = torch.tensor([number[character] for character in text], device=device)
    except (OSError, UnicodeError, RuntimeError) as error:
        parser.error(str(error))
    if len(text) // 10 <= CONTEXT:
        parser.error(f"the text needs at least {10 * (CONTEXT + 1)} characters, and has {len(text)}")
    seen, held_out = tokens[: -(len(text) // 10)], tokens[-(len(text) // 10) :]

    torch.manual_seed(args.seed)
    model = GPT(len(alphabet)).to(device)
    print(f"{sum(p.numel() for p in model.parameters()):,} parameters, {len(text):,} characters, on {device}")
    train(model, seen, args.steps)
    with torch.no_grad():
        loss = float(sample_loss(model, held_out, 256))
    print(f"Held-out loss: {loss:.3f}, where guessing gives {math.log(len(alphabet)):.3f}\n")
    print("".join(alphabet[i] for i in write(model, held_out[:CONTEXT], 400)[CONTEXT:].tolist()))
    return loss


if __name__ == "__main__":
    main()

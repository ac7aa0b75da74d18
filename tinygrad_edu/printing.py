"""Tensors as text, laid out as PyTorch does."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tinygrad_edu.tensor import Tensor


def tensor_text(tensor: Tensor) -> str:
    """What `print(tensor)` shows."""
    return f"tensor({tensor.tolist()})"

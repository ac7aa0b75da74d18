"""The function behind each layer and loss. They hold no state: the weights are arguments."""

from typing import TYPE_CHECKING

from tinygrad_edu.errors import unsupported
from tinygrad_edu.nn.functional.activations import (
    gelu,
    leaky_relu,
    log_softmax,
    relu,
    relu6,
    sigmoid,
    silu,
    softmax,
    softplus,
    tanh,
)
from tinygrad_edu.nn.functional.affine import embedding, linear, one_hot
from tinygrad_edu.nn.functional.classification import cross_entropy, nll_loss
from tinygrad_edu.nn.functional.losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    l1_loss,
    mse_loss,
)
from tinygrad_edu.nn.functional.noise import dropout

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "cross_entropy", "dropout", "embedding",
    "gelu", "l1_loss", "leaky_relu", "linear", "log_softmax", "mse_loss", "nll_loss", "one_hot", "relu",
    "relu6", "sigmoid", "silu", "softmax", "softplus", "tanh",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> None:
        unsupported(__name__, name)

"""Optimizers, which turn gradients into better parameters."""

from typing import TYPE_CHECKING, NoReturn

from tinygrad_edu.errors import unsupported
from tinygrad_edu.optim import lr_scheduler
from tinygrad_edu.optim.adam import Adam, AdamW
from tinygrad_edu.optim.optimizer import Optimizer
from tinygrad_edu.optim.rmsprop import RMSprop
from tinygrad_edu.optim.sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "RMSprop", "lr_scheduler"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> NoReturn:
        unsupported(__name__, name)

"""Utilities: `data` has datasets and the loader that batches them."""

from typing import TYPE_CHECKING, NoReturn

from tinygrad_edu.errors import unsupported
from tinygrad_edu.utils import data

__all__ = ["data"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> NoReturn:
        unsupported(__name__, name)

"""Arguments and results that hold tensors inside tuples, lists and dicts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_edu.backend import devices, dtypes

PLAIN = (int, float, str, bytes, type(None), range, np.generic, devices.device, dtypes.dtype)
"""Values that never change, and that are compared by value."""


def map_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    """The same nesting, with `change` applied to all that is not a tuple, list or dict."""
    kind = type(tree)
    if kind is dict:
        return {key: map_leaves(change, value) for key, value in tree.items()}
    if kind is list or isinstance(tree, tuple):
        return getattr(kind, "_make", kind)([map_leaves(change, value) for value in tree])
    return change(tree)

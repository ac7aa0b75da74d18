"""Arguments and results that hold tensors inside tuples, lists and dicts."""

from collections.abc import Callable
from operator import is_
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


def swap_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    """Like `map_leaves`, but lists and dicts are changed in place, so they stay the caller's own."""
    if type(tree) is dict or type(tree) is list:
        for key in list(tree) if type(tree) is dict else range(len(tree)):
            tree[key] = swap_leaves(change, tree[key])
        return tree
    if isinstance(tree, tuple):
        parts = [swap_leaves(change, value) for value in tree]
        return tree if all(map(is_, parts, tree)) else getattr(type(tree), "_make", type(tree))(parts)
    return change(tree)

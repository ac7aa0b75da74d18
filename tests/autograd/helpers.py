import gc
from contextlib import contextmanager

import tinygrad_edu as torch


def leaf(data):
    return torch.tensor(data, dtype=torch.float64, requires_grad=True)


@contextmanager
def without_collector():
    """Only what has no reference cycle is freed in this block."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()

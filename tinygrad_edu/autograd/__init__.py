"""Gradients as values, and Jacobians. All of it runs on the one walk in `graph.py`."""

from tinygrad_edu.autograd import functional
from tinygrad_edu.autograd.gradients import backward, grad

__all__ = ["backward", "functional", "grad"]

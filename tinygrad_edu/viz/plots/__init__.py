"""Matplotlib pictures of what a network does. Drawing one changes nothing in the model."""

from tinygrad_edu.viz.plots.boundary import decision_boundary
from tinygrad_edu.viz.plots.flow import gradient_flow
from tinygrad_edu.viz.plots.matrix import linear_map
from tinygrad_edu.viz.plots.stretching import stretch

__all__ = ["decision_boundary", "gradient_flow", "linear_map", "stretch"]

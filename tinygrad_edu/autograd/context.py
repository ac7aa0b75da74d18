"""The `ctx` that a Function's `forward` fills and its `backward` reads."""

from collections.abc import Sequence
from typing import Any

from tinygrad_edu.tensor import Tensor


class FunctionCtx:
    """Takes tensors to `backward` through `save_for_backward`, and other values as attributes."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._saved: Sequence[Tensor | None] | None = ()
        self._constant: Sequence[Tensor] = ()
        self._dirty: Sequence[Tensor] = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `backward`. The graph guards them against writes, and frees them after use."""
        for t in tensors:
            if t is not None and not isinstance(t, Tensor):
                raise TypeError(
                    f"save_for_backward takes tensors, not a {type(t).__name__}. Keep other values as "
                    "attributes: ctx.n = n."
                )
        self._saved = tensors

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """The tensors that `save_for_backward` was given."""
        if self._saved is None:
            raise RuntimeError("saved_tensors can be read only while backward runs.")
        return tuple(self._saved)

    def mark_non_differentiable(self, *outputs: Tensor) -> None:
        """Say that these outputs have no gradient. `backward` gets zeros in their places."""
        self._constant = outputs

    def mark_dirty(self, *inputs: Tensor) -> None:
        """Say that `forward` has changed these inputs in place, and returns them."""
        self._dirty = inputs

    def set_materialize_grads(self, value: bool) -> None:
        """A hint about speed, with no effect: `backward` gets zeros, never None, for an unused output."""

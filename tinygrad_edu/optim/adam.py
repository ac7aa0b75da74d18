"""Adam, and Adam with decoupled weight decay."""

import math

from tinygrad_edu.backend import Array, xp
from tinygrad_edu.kernels import fused
from tinygrad_edu.ops.operands import spare
from tinygrad_edu.optim.optimizer import (
    Group,
    Optimizer,
    Params,
    blend,
    not_negative,
    old_and_new,
    with_decay,
)
from tinygrad_edu.optim.packs import Pack


class Adam(Optimizer):
    """Step along a running mean m of the gradient, scaled by a running mean v of its square.

    p -= lr · m̂ / (√v̂ + eps), where m̂ = m / (1 - β₁ᵗ) and v̂ = v / (1 - β₂ᵗ) make up for starting at 0.
    `foreach`, `fused` and `capturable` are hints about speed, with no effect here.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        capturable: bool = False,
    ) -> None:
        not_negative(lr=lr, eps=eps, weight_decay=weight_decay)
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"Invalid betas: {betas}. Give two numbers in [0, 1).")
        super().__init__(params, {
            "lr": lr, "betas": tuple(betas), "eps": eps, "weight_decay": weight_decay, "amsgrad": amsgrad,
            "maximize": maximize, "decoupled_weight_decay": decoupled_weight_decay,
        })  # fmt: skip

    def _change(self, grad: Array, pack: Pack, group: Group) -> Array:
        beta1, beta2 = group["betas"]

        def advance() -> tuple[float, float, float]:
            # Both corrections, folded into two numbers: p -= size · m / (√v + eps).
            t = pack.count_step()
            root = math.sqrt(1 - beta2**t)
            return (
                group["lr"] * root / (1 - beta1**t),
                group["eps"] * root,
                group["lr"] * group["weight_decay"],
            )

        size, eps, shrink = pack.live(advance)
        if not group["decoupled_weight_decay"]:
            grad = with_decay(grad, pack, group)
        m, v = pack.buffer("exp_avg"), pack.buffer("exp_avg_sq")
        largest = pack.buffer("max_exp_avg_sq") if group["amsgrad"] else None
        weights = old_and_new(float(beta1), m.dtype) + old_and_new(float(beta2), m.dtype)
        change = _step(grad, m, v, largest, size, eps, *weights)
        if group["decoupled_weight_decay"] and group["weight_decay"]:
            change = xp.add(change, xp.multiply(pack.weights(), shrink), out=spare(change))
        return change


@fused
def _step(
    grad: Array, m: Array, v: Array, largest: Array | None, size: Array, eps: Array, *weights: Array
) -> Array:
    """Blend the gradient into m and its square into v, and return size · m / (√v + eps)."""
    old_m, new_m, old_v, new_v = weights
    scratch = blend(m, grad, old_m, new_m)
    blend(v, xp.multiply(grad, grad, out=scratch), old_v, new_v, scratch)
    if largest is not None:
        v = xp.maximum(largest, v, out=largest)
    spread = xp.add(xp.sqrt(v, out=scratch), eps, out=scratch)
    return xp.multiply(xp.divide(m, spread, out=scratch), size, out=scratch)


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly, and not through the gradient."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        **options: bool,
    ) -> None:
        super().__init__(
            params, lr, betas, eps, weight_decay, amsgrad, decoupled_weight_decay=True, **options
        )

"""Stochastic gradient descent."""

from tinygrad_edu.backend import Array, xp
from tinygrad_edu.optim.optimizer import Group, Optimizer, Params, not_negative, with_decay
from tinygrad_edu.optim.packs import Pack


class SGD(Optimizer):
    """Step against the gradient: p -= lr · g.

    With `momentum`, g is replaced by a velocity v = momentum · v + g, or with `nesterov` by g + momentum · v.
    `foreach` and `fused` are hints about speed, with no effect here.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        settings = {"lr": lr, "momentum": momentum, "weight_decay": weight_decay}
        not_negative(**settings)
        if nesterov and (momentum == 0 or dampening != 0):
            raise ValueError("Nesterov momentum needs momentum > 0 and dampening = 0.")
        super().__init__(
            params, {**settings, "dampening": dampening, "nesterov": nesterov, "maximize": maximize}
        )

    def _change(self, grad: Array, pack: Pack, group: Group) -> Array:
        (lr,) = pack.live(lambda: (group["lr"],))
        grad = with_decay(grad, pack, group)
        if group["momentum"]:
            started = pack.states[0].get("momentum_buffer") is not None
            damped = started and group["dampening"]  # the first step never is
            push = xp.multiply(grad, pack.number(1 - group["dampening"])) if damped else grad
            velocity, momentum = pack.buffer("momentum_buffer"), pack.number(group["momentum"])
            xp.add(xp.multiply(velocity, momentum, out=velocity), push, out=velocity)
            grad = xp.add(grad, xp.multiply(velocity, momentum)) if group["nesterov"] else velocity
        return xp.multiply(grad, lr)

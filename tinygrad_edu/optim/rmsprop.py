"""RMSprop."""

from tinygrad_edu.backend import Array, xp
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


class RMSprop(Optimizer):
    """Scale the gradient by a running mean v of its square: p -= lr · g / (√v + eps).

    `centered` uses the running variance in place of v. `foreach` is a hint about speed, with no effect here.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
    ) -> None:
        settings = {"lr": lr, "alpha": alpha, "eps": eps, "weight_decay": weight_decay, "momentum": momentum}
        not_negative(**settings)
        super().__init__(params, {**settings, "centered": centered, "maximize": maximize})

    def _change(self, grad: Array, pack: Pack, group: Group) -> Array:
        def advance() -> tuple[float]:
            pack.count_step()
            return (group["lr"],)

        (lr,) = pack.live(advance)
        grad = with_decay(grad, pack, group)
        v = pack.buffer("square_avg")
        weights = old_and_new(float(group["alpha"]), v.dtype)
        blend(v, xp.multiply(grad, grad), *weights)
        if group["centered"]:
            mean = pack.buffer("grad_avg")
            blend(mean, grad, *weights)
            v = xp.subtract(v, xp.multiply(mean, mean))
        step = xp.divide(grad, xp.add(xp.sqrt(v), pack.number(group["eps"])))
        if group["momentum"]:
            velocity = pack.buffer("momentum_buffer")
            step = xp.add(xp.multiply(velocity, pack.number(group["momentum"])), step, out=velocity)
        return xp.multiply(step, lr)

"""Variable, which lessons from before PyTorch 0.4 wrap around every tensor."""

from tinygrad_edu.ops.operands import not_a_tensor
from tinygrad_edu.tensor import Tensor


def Variable(data: Tensor, requires_grad: bool = False, volatile: bool = False) -> Tensor:
    """A leaf that shares the memory of `data`. New code needs none: every tensor can require grad.

    As in PyTorch today, `volatile` has no effect. To record nothing, use `no_grad()`.

    >>> Variable(Tensor([1.0]), requires_grad=True)
    tensor([1.], requires_grad=True)
    """
    if not isinstance(data, Tensor):
        raise not_a_tensor(data)
    return data.detach().requires_grad_(requires_grad)

"""Every layer and loss against finite differences, in float64, to second order."""

import numpy as np
import pytest

import tinygrad_edu as torch
import tinygrad_edu.nn.functional as F
from tests.ops.differences import check

IMAGES = (2, 2, 5, 6)
QKV = [(2, 2, 3, 4), (2, 2, 5, 4), (2, 2, 5, 3)]


def double(values):
    return torch.tensor(values, dtype=torch.float64)


def labelled(loss, labels, weighted=False, **options):
    def function(x):
        weight = torch.linspace(0.5, 2, x.shape[min(1, x.ndim - 1)]).double() if weighted else None
        return loss(x, torch.tensor(labels), weight, **options)

    return function


def with_options(function, **options):
    return lambda *tensors: function(*tensors, **options)


def weighted_bce(p, y, weight, reduction):
    return F.binary_cross_entropy(p.sigmoid(), y.sigmoid(), weight, reduction=reduction)


def unbalanced_bce(z, y, pos_weight, reduction):
    return F.binary_cross_entropy_with_logits(z, y, reduction=reduction, pos_weight=pos_weight)


CASES = {
    "linear": (F.linear, (3, 4), (2, 4), (2,)),
    "linear of a vector": (F.linear, (4,), (2, 4), (2,)),
    "linear of sequences": (F.linear, (2, 3, 4), (2, 4)),
    "linear of an empty batch": (F.linear, (0, 4), (2, 4), (2,)),
    "embedding": (lambda w: F.embedding(torch.tensor([[2, 0], [2, 2]]), w), (3, 2)),
    "gelu tanh": (with_options(F.gelu, approximate="tanh"), (7,)),
    "softplus with settings": (with_options(F.softplus, beta=2, threshold=1), (9,)),
    "relu6": (lambda x: F.relu6(5 * x), (12,)),
    "dropout": (lambda x: (torch.manual_seed(0), F.dropout(x, 0.4))[1], (3, 4)),
    "conv": (F.conv2d, IMAGES, (3, 2, 2, 3), (3,)),
    "conv of one image": (with_options(F.conv2d, padding="same"), IMAGES[1:], (3, 2, 2, 3), (3,)),
    "conv strided": (with_options(F.conv2d, stride=(2, 3), padding=(1, 2)), IMAGES, (3, 2, 3, 2)),
    "conv dilated in groups": (with_options(F.conv2d, dilation=2, groups=2), IMAGES, (4, 1, 2, 2), (4,)),
    "max pool": (with_options(F.max_pool2d, kernel_size=2), IMAGES),
    "max pool overlapping": (lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True), IMAGES),
    "max pool dilated": (lambda x: F.max_pool2d(x, 2, 1, dilation=2), IMAGES[1:]),
    "avg pool": (with_options(F.avg_pool2d, kernel_size=2), IMAGES),
    "avg pool at the edges": (lambda x: F.avg_pool2d(x, 3, 2, 1, True, False), IMAGES),
    "adaptive pool even": (lambda x: F.adaptive_avg_pool2d(x, (1, 3)), IMAGES),
    "adaptive pool uneven": (lambda x: F.adaptive_avg_pool2d(x, (3, 4)), IMAGES),
    "layer norm": (lambda x, w, b: F.layer_norm(x, [4], w, b), (2, 3, 4), (4,), (4,)),
    "layer norm bare": (lambda x: F.layer_norm(x, [3, 4]), (2, 3, 4)),
    "batch norm": (lambda x, w, b: F.batch_norm(x, None, None, w, b, True), (5, 3), (3,), (3,)),
    "batch norm of images": (lambda x, w, b: F.batch_norm(x, None, None, w, b, True), IMAGES, (2,), (2,)),
    "batch norm in evaluation": (
        lambda x, w, b: F.batch_norm(x, double([1, -1]), double([2, 0.5]), w, b), IMAGES, (2,), (2,),
    ),
    "attention": (F.scaled_dot_product_attention, *QKV),
    "attention causal": (with_options(F.scaled_dot_product_attention, is_causal=True), *QKV),
    "attention with a learned bias": (F.scaled_dot_product_attention, *QKV, (3, 5)),
}  # fmt: skip
for activation in F.relu, F.leaky_relu, F.silu, F.gelu, F.softplus, F.tanh, F.sigmoid:
    CASES[activation.__name__] = (activation, (3, 4))
    CASES[f"{activation.__name__} of a number"] = (activation, ())
for activation in F.relu, F.leaky_relu, F.silu, F.relu6:
    CASES[f"{activation.__name__} in place"] = (lambda x, f=activation: f(x * 3, inplace=True), (3, 4))
for mode in "constant", "reflect", "replicate", "circular":
    CASES[f"pad {mode}"] = (with_options(F.pad, pad=(2, 1, -1, 3), mode=mode), IMAGES)
for how in "mean", "sum", "none":
    for loss in F.mse_loss, F.l1_loss, F.binary_cross_entropy_with_logits, F.cross_entropy:
        CASES[f"{loss.__name__} {how}"] = (with_options(loss, reduction=how), (3, 4), (3, 4))
    CASES[f"bce {how}"] = (with_options(weighted_bce, reduction=how), (3, 2), (3, 2), (2,))
    CASES[f"bce with pos_weight {how}"] = (with_options(unbalanced_bce, reduction=how), (3, 2), (3, 2), (2,))
    for loss in F.cross_entropy, F.nll_loss:
        name = f"{loss.__name__} {how} with labels"
        CASES[name] = (labelled(loss, [2, 0, 2], reduction=how), (3, 4))
        CASES[f"{name}, no batch"] = (labelled(loss, 1, reduction=how), (4,))
        CASES[f"{name}, many classes"] = (labelled(loss, [39, -100, 0], True, reduction=how), (3, 40))
        CASES[f"{name}, grid"] = (
            labelled(loss, [[1, 0], [2, 2]], True, reduction=how, ignore_index=0),
            (2, 3, 2),
        )
    CASES[f"smoothed {how}"] = (
        labelled(F.cross_entropy, [1, -100, 0], True, reduction=how, label_smoothing=0.2), (3, 4),
    )  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_derivatives(name):
    function, *shapes = CASES[name]
    rng = np.random.default_rng(0)
    check(function, [rng.normal(size=shape) for shape in shapes], rng)


@pytest.mark.parametrize("name", ["conv strided", "layer norm", "gelu", "cross_entropy mean with labels"])
def test_third_derivatives(name):
    function, *shapes = CASES[name]
    rng = np.random.default_rng(1)
    check(function, [rng.normal(size=shape) for shape in shapes], rng, order=3)


@pytest.mark.parametrize(
    "name",
    ["linear", "embedding", "conv", "max pool", "avg pool", "adaptive pool uneven", "layer norm", "gelu",
     "batch norm of images", "mse_loss mean", "cross_entropy mean with labels", "nll_loss none with labels"],
)  # fmt: skip
def test_a_layer_is_one_node_with_its_own_contiguous_memory(name):
    function, *shapes = CASES[name]
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    before = [x.tolist() for x in inputs]
    output = function(*inputs)
    sources = [node.variable for node, _ in output.grad_fn.next_functions if node is not None]
    assert [*map(id, sources)] == [*map(id, inputs)]
    assert output.is_contiguous()
    output.mul_(2).sum().backward()
    assert [x.tolist() for x in inputs] == before


def test_cross_entropys_curvature_keeps_a_tiny_probability():
    x = torch.tensor([[0.0, 20.0]], requires_grad=True)
    (slope,) = torch.autograd.grad(F.cross_entropy(x, torch.tensor([0])), x, create_graph=True)
    (curvature,) = torch.autograd.grad(slope[0, 0], x)
    assert curvature[0].tolist() == pytest.approx([2.0612e-9, -2.0612e-9], rel=1e-4)

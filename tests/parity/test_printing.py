"""Printed tensors are PyTorch's, character for character."""

# ruff: noqa: E501

import itertools

import numpy as np
import pytest
import torch

import tinygrad_edu
from tests.parity.harness import LIBRARIES, assert_same, noise, ordinary_inputs, run

pytestmark = pytest.mark.cpu_only

SHAPES = [(), (1,), (7,), (30,), (1001,), (3, 4), (2, 25), (5, 300), (300, 5), (2, 3, 2), (8, 2, 70), (2, 1, 2, 2),
          (0,), (0, 3), (2, 0)]  # fmt: skip
VALUES = {
    "plain": lambda a: a.astype("float32"),
    "float64": lambda a: a + 5,
    "float16": lambda a: a.astype("float16"),
    "large": lambda a: (a * 1e5).astype("float32"),
    "huge": lambda a: ((a + 9) * 1e9).astype("float32"),
    "tiny": lambda a: (a * 1e-5).astype("float32"),
    "whole": lambda a: np.round(a * 20).astype("float32"),
    "zeros": lambda a: np.zeros_like(a, "float32"),
    "some zeros": lambda a: np.where(a > 0, a**8 * 1e3, 0).astype("float32"),
    "not finite": lambda a: np.select([a > 1, a < -1, a < 0], [np.inf, -np.inf, np.nan], a).astype("float32"),
    "whole and not finite": lambda a: np.select([a > 1, a < -1], [np.nan, -np.inf], a.round()).astype(
        "float32"
    ),
    "int64": lambda a: (a * 100).astype("int64"),
    "int32": lambda a: (a * 3).astype("int32"),
    "bool": lambda a: a > 0,
}
OPTIONS = [{}, {"precision": 2}, {"sci_mode": False}, {"sci_mode": True}, {"profile": "short"}, {"profile": "full"},
           {"threshold": 5, "edgeitems": 1}, {"linewidth": 40}, {"precision": 10, "linewidth": 120}]  # fmt: skip
TEXTS = """
x + 1, x - y, 1 - x, x * 2, x / 2, -x, x ** 2, 2 ** x, x ** y, x.exp(), x.tanh(), x.relu(), x.sigmoid(), x.abs()
x.sum(), x.sum(0), x.mean(), x.mean(1), x.softmax(1), x.log_softmax(1), x.max(), x.cumsum(0), x.var(), x.prod()
x @ w, x @ v, v @ v, u @ x, b @ w, b @ c, x.clamp(0, 1), x.masked_fill(m, 0), T.where(m, x, y), x.maximum(y)
x.view(-1), x.reshape(4, 3), x.flatten(), x[0], x[:2], x[None], x[labels], x.clone(), x.double(), x.transpose(0, 1)
x.unsqueeze(0), x[:1].squeeze(), x.permute(1, 0), v.expand(2, 4), T.cat([x, y]), T.stack([v, v]), x.gather(1, index)
x.max(1), x.min(0), x.sort(), x.topk(2), x.detach().histogram(3), x.shape, x.dtype, x.device, [x, n], {"a": s}
nn.Parameter(v.detach()), nn.Parameter(v.detach(), requires_grad=False), fill(nn.Linear(4, 2)).state_dict()
F.linear(x, w.T, v[:2]), F.linear(x, w.T), F.linear(b, w.T, v[:2]), F.cross_entropy(x, labels), F.mse_loss(x, y)
F.embedding(labels, x), F.gelu(x), F.leaky_relu(x), F.binary_cross_entropy_with_logits(x, p), F.layer_norm(x, (4,))
F.conv2d(img, kernel)[:0].shape, F.max_pool2d(img, 6), F.avg_pool2d(img, 6), F.l1_loss(x, y), F.nll_loss(x, labels)
""".strip().splitlines()


@pytest.fixture(autouse=True)
def default_options():
    yield
    for T in LIBRARIES:
        T.set_printoptions(profile="default")


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_elements(options):
    for T in LIBRARIES:
        T.set_printoptions(**options)
    for shape, make in itertools.product(SHAPES, VALUES.values()):
        a = np.array(make(noise("print", shape)))
        for requires_grad in {False, a.dtype.kind == "f"}:
            theirs, ours = (str(T.tensor(a, requires_grad=requires_grad)) for T in LIBRARIES)
            assert ours == theirs


@pytest.mark.parametrize("row", TEXTS)
def test_results_of_ops(row):
    source = f"[repr(result) for result in ({row})]"
    assert_same(run(tinygrad_edu, source, ordinary_inputs()), run(torch, source, ordinary_inputs()))

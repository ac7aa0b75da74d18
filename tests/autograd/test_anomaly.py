import threading

import pytest

import tinygrad_edu as torch
from tests.autograd.helpers import leaf
from tests.autograd.test_function import make
from tinygrad_edu.autograd import detect_anomaly, is_anomaly_enabled, set_detect_anomaly
from tinygrad_edu.nn import functional as F


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (lambda x: (x - 1).log().exp().sum(), "'log' made NaN in the forward"),
        (lambda x: (x.log() * 0).sum(), "'log' made infinity in the forward"),
        (lambda x: (x * 1000).exp().sum(), "'exp' made infinity in the forward"),
        (lambda x: x.detach().div_(0), "'div' made NaN in the forward"),
        (lambda x: x.masked_fill(x >= 0, -torch.inf).softmax(0), "'softmax' made NaN in the forward"),
        (lambda x: x * torch.tensor([torch.nan, 1]), "'mul' was given NaN in the forward"),
        (lambda x: (x * x).sqrt().sum(), "'sqrt' made infinity in the backward"),
        (lambda x: (x.sqrt() * 0).sum(), "'sqrt' made NaN in the backward"),
        (lambda x: make(lambda c, x: x, lambda c, g: g / 0)(x).sum(), "'Mine' made infinity in the backward"),
        (lambda x: x.sum().backward(torch.tensor(torch.nan)), "'sum' was given NaN in the backward"),
    ],
)
def test_it_names_the_first_op_and_its_line(compute, message):
    line = compute.__code__.co_firstlineno
    with (
        pytest.raises(RuntimeError, match=rf"{message} pass \(test_anomaly.py, line {line}: "),
        detect_anomaly(),
    ):
        compute(leaf([0.0, 2.0])).backward()
    assert not is_anomaly_enabled()


def test_a_row_of_scores_that_is_masked_out_is_named_as_the_cause():
    with pytest.raises(RuntimeError, match=r"cross_entropy.*at least one finite score"), detect_anomaly():
        torch.nn.functional.cross_entropy(leaf([[-torch.inf] * 2]), torch.tensor([0]))


def test_the_forward_pass_may_come_before_the_block():
    y = leaf(0.0).sqrt()
    with pytest.raises(RuntimeError, match=r"y = leaf\(0.0\).sqrt\(\)"), detect_anomaly():
        y.backward()


def assign_mask(x):
    y = x * 1
    y[0] = -torch.inf
    return y.softmax(0)


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(
    "compute",
    [
        lambda x: (x.masked_fill(x == 0, -torch.inf) / 2).softmax(0),
        lambda x: (x + torch.full((2,), -torch.inf).masked_fill(x > 0, 0)).logsumexp(0),
        lambda x: torch.where(x > 0, x, -torch.inf).log_softmax(0)[1],
        assign_mask,
        lambda x: x ** leaf(2.0),  # its rule takes log(0), and masks it
        lambda x: (x * 0).norm() + (x * 0).std(),
        lambda x: (x * -1000).sigmoid(),
        lambda x: x[torch.isclose(x, torch.tensor([torch.inf, 2]))],
        lambda x: x[torch.tensor([0.0, 1.0, 1.0]).multinomial(2) - 1],
        lambda x: F.binary_cross_entropy(x / 2, torch.ones_like(x) - x.detach() / 2),
        lambda x: F.binary_cross_entropy_with_logits(x * 1000, torch.zeros_like(x)),
        lambda x: F.cross_entropy(x.masked_fill(x == 0, -torch.inf)[None], torch.tensor([1])),
        lambda x: F.softplus(x * 1000) + F.gelu(x * 1000) + F.dropout(x, 1.0),
    ],
)
def test_masks_and_the_insides_of_rules_are_no_anomaly(compute, create_graph):
    x = leaf([0.0, 2.0])
    with detect_anomaly():
        compute(x).sum().backward(create_graph=create_graph)
    assert x.grad.isfinite().all()


def test_switching_on_and_off():
    set_detect_anomaly(True)
    try:
        with set_detect_anomaly(False):
            assert leaf(0.0).log().item() == -torch.inf
        elsewhere = []
        thread = threading.Thread(target=lambda: elsewhere.append(is_anomaly_enabled()))
        thread.start()
        thread.join()
        assert elsewhere == [False]
        with pytest.raises(RuntimeError, match="'log'"):
            leaf(0.0).log()
    finally:
        set_detect_anomaly(False)
    with pytest.raises(RuntimeError, match="'log'"):
        detect_anomaly()(torch.log)(leaf(0.0))
    assert not is_anomaly_enabled()

"""What the layers compute, against their definitions written out in NumPy, and at their awkward points."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as torch
import tinygrad_edu.nn.functional as F
from tinygrad_edu import nn

INF = math.inf


def array(tensor):
    return tensor.detach().cpu().numpy()


def slopes(function, values):
    x = torch.tensor(values, requires_grad=True)
    function(x).sum().backward()
    return x.grad.tolist()


@pytest.mark.parametrize(
    ("stride", "padding", "dilation", "groups"), [(1, 0, 1, 1), (2, 1, 1, 2), (3, 2, 2, 1), (1, 1, 2, 4)]
)
def test_conv2d_is_the_sum_over_each_window(stride, padding, dilation, groups):
    layer = nn.Conv2d(4, 8, (3, 2), stride, padding, dilation, groups).double()
    x = torch.randn(2, 4, 7, 6, dtype=torch.float64)
    y, w, b = array(layer(x)), array(layer.weight), array(layer.bias)
    images = np.pad(array(x), [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    assert y.shape[2:] == tuple(
        (n - dilation * (k - 1) - 1) // stride + 1 for n, k in zip(images.shape[2:], (3, 2))
    )
    for n, o, i, j in itertools.product(*map(range, y.shape)):
        channels = np.split(images[n], groups)[o * groups // 8]
        window = channels[:, i * stride :: dilation, j * stride :: dilation][:, :3, :2]
        assert y[n, o, i, j] == pytest.approx((window * w[o]).sum() + b[o])


@pytest.mark.parametrize(
    ("mode", "in_numpy"), [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")]
)
def test_padding_modes(mode, in_numpy):
    x, layer = torch.randn(1, 2, 4, 5), nn.Conv2d(2, 1, (2, 5), padding="same", padding_mode=mode)
    expected = np.pad(array(x), [(0, 0), (0, 0), (0, 1), (2, 2)], in_numpy)
    assert_allclose(array(F.pad(x, (2, 2, 0, 1), mode)), expected)
    assert layer(x).allclose(F.conv2d(torch.tensor(expected), layer.weight, layer.bias))


def test_constant_padding_fills_and_crops():
    assert F.pad(torch.tensor([[1, 2, 3]]), (-1, 1, 1, 0), value=9).tolist() == [[9, 9, 9], [2, 3, 9]]


def test_max_pool_gives_a_tie_to_the_first_and_never_picks_padding():
    assert slopes(lambda x: F.max_pool2d(x, 2), [[[1.0, 3.0], [3.0, 3.0]]]) == [[[0, 1], [0, 0]]]
    assert slopes(lambda x: F.max_pool2d(x, 2, 2, 1), [[[-INF, -5.0]]]) == [[[1, 1]]]
    values, indices = F.max_pool2d(
        torch.tensor([[[-4, -2, -3]]]), (1, 2), ceil_mode=True, return_indices=True
    )
    assert (values.tolist(), indices.tolist()) == ([[[-2, -3]]], [[[1, 2]]])


def test_max_pool_passes_nan_on_and_takes_large_windows():
    assert slopes(lambda x: F.max_pool2d(x, (1, 3)), [[[1.0, math.nan, 2.0]]]) == [[[0, 1, 0]]]
    x = torch.randn(1, 20, 20, requires_grad=True)
    F.max_pool2d(x, 20).sum().backward()
    assert x.grad.equal((x == x.max()).float())


def test_avg_pool_counts_padding_but_not_overhang():
    x = torch.ones(1, 1, 4)
    assert F.avg_pool2d(x, (1, 2), 2, (0, 1)).tolist() == [[[0.5, 1, 0.5]]]
    assert F.avg_pool2d(x, (1, 2), 2, (0, 1), count_include_pad=False).tolist() == [[[1, 1, 1]]]
    assert F.avg_pool2d(x, (1, 3), ceil_mode=True).tolist() == [[[1, 1]]]
    assert F.avg_pool2d(x, (1, 2), divisor_override=1).tolist() == [[[2, 2]]]


def test_adaptive_pool_bins_overlap_and_keep_infinity_to_themselves():
    assert F.adaptive_avg_pool2d(torch.tensor([[[1.0, 2, 6, 4, INF]]]), (None, 2)).tolist() == [[[3, INF]]]
    assert nn.AdaptiveAvgPool2d(2)(torch.arange(8.0).view(1, 2, 4)).tolist() == [[[0.5, 2.5], [4.5, 6.5]]]


def test_activations_match_their_formulas():
    x = torch.linspace(-7, 7, 29, dtype=torch.float64)
    a = array(x)
    expected = [
        (nn.GELU(), a * (1 + np.vectorize(math.erf)(a / math.sqrt(2))) / 2),
        (nn.GELU("tanh"), a * (1 + np.tanh(math.sqrt(2 / math.pi) * (a + 0.044715 * a**3))) / 2),
        (nn.SiLU(), a / (1 + np.exp(-a))),
        (nn.Softplus(2), np.log1p(np.exp(2 * a)) / 2),
        (nn.LeakyReLU(0.2), np.maximum(a, 0.2 * a)),
        (nn.ReLU6(), a.clip(0, 6)),
        (nn.Softmax(0), np.exp(a) / np.exp(a).sum()),
        (nn.LogSoftmax(-1), a - np.log(np.exp(a).sum())),
    ]
    for layer, values in expected:
        assert_allclose(array(layer(x)), values, atol=1e-12, err_msg=repr(layer))


def test_slopes_at_corners_and_extremes():
    assert slopes(F.relu6, [0.0, 3.0, 6.0]) == [0, 1, 0]
    assert slopes(nn.LeakyReLU(0.25), [-1.0, 0.0, 1.0]) == [0.25, 0.25, 1]
    assert slopes(lambda x: F.l1_loss(x, torch.zeros(2), reduction="sum"), [0.0, -1.0]) == [0, -1]
    for function in F.softplus, F.silu, F.gelu, nn.GELU("tanh"):
        assert slopes(function, [-1e4, 0.0, 1e4]) == [0, 0.5, 1]
        assert function(torch.tensor([-1e4, 1e4])).tolist() == [0, 1e4]


def test_softmax_without_dim_warns():
    with pytest.warns(UserWarning, match="dim=1"):
        assert F.softmax(torch.zeros(1, 2)).tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize("classes", [4, 50])
def test_cross_entropy_in_each_form(classes):
    x, labels = torch.randn(5, classes, dtype=torch.float64), torch.tensor([3, 0, 1, 3, 2])
    weight = torch.rand(classes, dtype=torch.float64)
    log_p = array(x) - np.log(np.exp(array(x)).sum(1, keepdims=True))
    each, w = -log_p[range(5), labels.tolist()], array(weight[labels])
    counted = array(labels) != 3
    assert_allclose(array(F.cross_entropy(x, labels, reduction="none")), each)
    assert_allclose(nn.CrossEntropyLoss(weight)(x, labels).item(), (w * each).sum() / w.sum())
    assert_allclose(nn.CrossEntropyLoss(ignore_index=3)(x, labels).item(), each[counted].mean())
    assert_allclose(F.cross_entropy(x, F.one_hot(labels, classes).double()).item(), each.mean())
    assert_allclose(
        F.cross_entropy(x, labels, label_smoothing=0.1).item(), 0.9 * each.mean() - 0.1 * log_p.mean()
    )
    assert_allclose(nn.NLLLoss(size_average=False)(x.log_softmax(1), labels.int()).item(), each.sum())


def test_cross_entropy_with_impossible_classes_and_ignored_rows():
    scores = [[0.0, -INF, 0.0], [-INF, 1.0, 2.0]]
    labels = torch.tensor([2, 0])
    assert slopes(lambda x: F.cross_entropy(x, labels, ignore_index=0), scores) == [[0.5, 0, -0.5], [0, 0, 0]]
    assert F.cross_entropy(torch.tensor(scores[0]), torch.tensor([0.5, 0, 0.5])).item() == pytest.approx(
        math.log(2)
    )
    for smoothing in 0, 0.1:
        loss = nn.CrossEntropyLoss(label_smoothing=smoothing)
        assert slopes(lambda x, loss=loss: loss(x, torch.tensor([-100])), [[1.0, 2.0]]) == [[0, 0]]


def test_binary_losses_stay_finite():
    assert nn.BCELoss(reduction="none")(torch.tensor([0.0, 1.0]), torch.ones(2)).tolist() == [100, 0]
    loss = nn.BCEWithLogitsLoss(reduction="none", pos_weight=torch.tensor([3.0]))
    assert loss(torch.tensor([-500.0, 500.0, 500.0]), torch.tensor([1.0, 1.0, 0.0])).tolist() == [
        1500,
        0,
        500,
    ]


def test_half_precision_neither_overflows_nor_widens():
    many = torch.ones(70_000, dtype=torch.float16)
    scores, labels = torch.zeros(70_000, 2, dtype=torch.float16), torch.zeros(70_000, dtype=torch.long)
    normed = nn.LayerNorm(2).half()(torch.tensor([-1000, 1000], dtype=torch.float16))
    results = [F.mse_loss(many, many * 0), F.cross_entropy(scores, labels), normed[1]]
    assert [r.dtype for r in results] == [torch.float16] * 3
    assert [r.item() for r in results] == pytest.approx([1, math.log(2), 1], abs=1e-3)


@pytest.mark.parametrize(
    "make",
    [lambda: nn.Linear(3, 2), lambda: nn.Conv2d(3, 2, 2), lambda: nn.LayerNorm(3), lambda: nn.BatchNorm2d(3)],
)
def test_float64_data_in_a_float32_layer_is_promoted(make):
    layer = make()
    output = layer(torch.randn(2, 3, 3, 3, dtype=torch.float64))
    output.sum().backward()
    assert output.dtype == torch.float64
    assert layer.weight.grad.dtype == layer.bias.grad.dtype == torch.float32


def test_batch_norm_tracks_the_unbiased_variance_and_uses_it_in_evaluation():
    layer, x = nn.BatchNorm1d(1, eps=0, momentum=0.5), torch.tensor([[1.0], [5.0]])
    assert layer(x).tolist() == [[-1], [1]]
    assert [b.item() for b in layer.buffers()] == [1.5, 4.5, 1]
    assert layer.eval()(x)[1].item() == pytest.approx(3.5 / math.sqrt(4.5))
    assert [b.item() for b in layer.buffers()] == [1.5, 4.5, 1]
    layer.reset_parameters()
    assert [b.item() for b in layer.buffers()] == [0, 1, 0]


def test_batch_norm_without_momentum_or_without_tracking():
    layer, batches = nn.BatchNorm2d(2, momentum=None), torch.randn(3, 4, 2, 3, 3)
    for batch in batches:
        layer(batch)
    assert layer.running_mean.allclose(batches.mean((0, 1, 3, 4)), atol=1e-6)
    untracked = nn.BatchNorm2d(2, affine=False, track_running_stats=False).eval()
    assert not untracked.state_dict()
    assert untracked(batches[0] + 9).mean((0, 2, 3)).abs().max() < 1e-5


def test_layer_norm_of_values_far_from_zero():
    assert nn.LayerNorm(2, eps=0)(torch.tensor([1e6, 1e6 + 2])).tolist() == [-1, 1]


def test_dropout_keeps_the_mean_and_draws_afresh():
    layer, x = nn.Dropout(0.75), torch.ones(4000)
    y = layer(x)
    assert set(y.tolist()) == {0, 4}
    assert y.mean().item() == pytest.approx(1, abs=0.1)
    assert not y.equal(layer(x))
    assert layer.eval()(x) is x


def test_embedding_padding_row_starts_at_zero_and_gets_no_gradient():
    layer = nn.Embedding(3, 1, padding_idx=-1)
    layer(torch.tensor([2, 0, 0])).sum().backward()
    assert (layer.weight[2].item(), layer.weight.grad.tolist()) == (0, [[2], [0], [0]])
    assert not nn.Embedding.from_pretrained(torch.eye(2)).weight.requires_grad


def test_attention_masks_agree_and_a_blind_query_gets_zeros():
    q, k, v = torch.randn(3, 2, 4, 8).requires_grad_()
    causal = torch.ones(4, 4).tril().bool()
    expected = (q @ k.mT / math.sqrt(8)).masked_fill(~causal, -INF).softmax(-1) @ v
    for options in {"is_causal": True}, {"attn_mask": causal}, {"attn_mask": causal.float().log()}:
        assert F.scaled_dot_product_attention(q, k, v, **options).allclose(expected, atol=1e-6)
    blind = F.scaled_dot_product_attention(q, k, v, causal.tril(-1))
    assert not blind[:, 0].any()
    assert all(g.isfinite().all() for g in torch.autograd.grad(blind.sum(), [q, k, v]))
    assert not F.scaled_dot_product_attention(q, k, v, dropout_p=1.0).any()


def test_grouped_queries_share_heads():
    q, kv = torch.randn(4, 3, 2), torch.randn(2, 3, 2)
    mixed = F.scaled_dot_product_attention(q, kv, kv, enable_gqa=True)
    assert mixed[1].allclose(F.scaled_dot_product_attention(q[1], kv[0], kv[0]), atol=1e-6)


@pytest.mark.parametrize(
    ("fill", "std"),
    [
        (nn.init.xavier_uniform_, math.sqrt(2 / 600)),
        (lambda w: nn.init.xavier_normal_(w, nn.init.calculate_gain("tanh")), 5 / 3 * math.sqrt(2 / 600)),
        (nn.init.kaiming_uniform_, math.sqrt(2 / 200)),
        (lambda w: nn.init.kaiming_normal_(w, mode="fan_out", nonlinearity="linear"), math.sqrt(1 / 400)),
        (lambda w: w, math.sqrt(1 / 3 / 200)),
    ],
)
def test_initial_spread(fill, std):
    weight = nn.Conv2d(50, 100, 2).weight
    assert fill(weight) is weight
    assert weight.is_leaf
    assert weight.square().mean().sqrt().item() == pytest.approx(std, rel=0.03)


def test_clipping_counts_a_repeated_parameter_once_and_leaves_small_gradients():
    p = nn.Parameter(torch.zeros(2))
    p.grad = torch.tensor([3.0, -4.0])
    assert nn.utils.clip_grad_norm_(p, 10, "inf").item() == 4
    assert p.grad.tolist() == [3, -4]
    assert nn.utils.clip_grad_norm_([p, p], 1).item() == 5
    nn.utils.clip_grad_value_(p, 0.7)
    assert p.grad.tolist() == pytest.approx([0.6, -0.7])
    p.grad[0] = INF
    with pytest.raises(RuntimeError, match="non-finite"):
        nn.utils.clip_grad_norm_(p, 1, error_if_nonfinite=True)


@pytest.mark.parametrize("classes", [3, 40])
@pytest.mark.parametrize("ignored", [-100, 1, 255])
def test_an_ignored_label_gets_no_gradient_from_nll_loss_whatever_comes_from_above(classes, ignored):
    x = torch.zeros(2, classes, requires_grad=True)
    losses = F.nll_loss(x, torch.tensor([2, ignored]), ignore_index=ignored, reduction="none")
    losses.backward(torch.tensor([1, torch.inf]))
    assert x.grad.tolist() == [[0, 0, -1] + [0] * (classes - 3), [0] * classes]

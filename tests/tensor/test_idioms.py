"""What course code does with tensors, beyond calling ops on them."""

import copy
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest

import tinygrad_edu as torch


def test_the_ways_to_update_a_parameter():
    p = torch.tensor([1.0, 2.0])
    p.requires_grad = True
    (p * p).sum().backward()
    p.data += -0.25 * p.grad
    with torch.no_grad():
        p -= 0.5 * p.grad
    assert (p.tolist(), p.is_leaf, p.requires_grad) == ([-0.5, -1], True, True)
    p.grad.data.zero_()
    p.data = torch.tensor([3.0, 4.0])
    (p * p).sum().backward()
    assert p.grad.tolist() == [6, 8]


@pytest.mark.parametrize(
    "alias", [lambda t: t.detach(), lambda t: t.data, lambda t: t[:], lambda t: t.view(-1), lambda t: t.T]
)
def test_aliases_share_memory(alias):
    t = torch.ones(2, 2)
    alias(t).zero_()
    assert t.tolist() == [[0, 0], [0, 0]]


@pytest.mark.cpu_only
def test_numpy_shares_memory():
    array = np.zeros(2)
    t = torch.from_numpy(array)
    t += 1
    t.numpy()[0] = 5
    assert array.tolist() == t.tolist() == [5, 1]


def test_counting_and_masking_in_place():
    counts = torch.zeros(2, 2, dtype=torch.int32)
    for i, j in [(0, 1), (0, 1), (1, 0)]:
        counts[i, j] += 1
    counts[counts < 1] = -1
    assert (counts.tolist(), counts.dtype) == ([[-1, 2], [1, -1]], torch.int32)


def test_writes_inside_the_graph():
    x, b = torch.tensor([1.0, -2.0, 3.0], requires_grad=True), torch.tensor(1.0, requires_grad=True)
    h = x * 2
    h += b
    h.masked_fill_(x > 2, 0).relu_().sum().backward()
    assert (x.grad.tolist(), b.grad.item()) == ([2, 0, 0], 1)


def test_picking_rows_and_labels():
    table, index = torch.arange(6.0).view(3, 2), torch.tensor([[2, 0], [1, 1]])
    assert table[index].shape == (2, 2, 2)
    assert table[range(2), index[1]].tolist() == [1, 3]
    values, indices = torch.max(table, axis=1, keepdims=True)
    assert (values.tolist(), indices.tolist()) == ([[1], [3], [5]], [[1]] * 3)


def test_integers_do_not_widen_floats():
    n = torch.arange(3)
    results = [n * torch.ones(3), 0.5**n, (n == 1).sum().float() / len(n), torch.pow(2.0, n), n.byte() / 256]
    assert {result.dtype for result in results} == {torch.float32}


def test_one_element_acts_as_a_number():
    loss, two = torch.tensor(0.12345), torch.tensor(2)
    assert (f"{loss:.4f}", "%.2f" % loss) == ("0.1235", "0.12")  # noqa: UP031
    assert (math.sin(two), list(range(two)), "abc"[two], {two: "key"}[two]) == (
        math.sin(2),
        [0, 1],
        "c",
        "key",
    )
    assert torch.tensor([two, two + 1]).tolist() == [2, 3]


@pytest.mark.cpu_only
def test_other_libraries_take_tensors():
    from matplotlib.figure import Figure
    from sklearn.metrics import accuracy_score
    from sklearn.model_selection import train_test_split

    x, labels = torch.tensor([[0.0, 1], [3, 2], [4, 5], [7, 6]]), torch.tensor([1, 0, 1, 1])
    assert accuracy_score(labels, np.argmax(x, axis=1)) == 0.75
    train, test = train_test_split(x, test_size=0.25, shuffle=False)
    assert (train.tolist(), test.tolist()) == (x[:3].tolist(), [[7, 6]])
    assert (float(np.mean(x)), float(np.std(labels * 0))) == (3.5, 0)
    ax = Figure().subplots()
    assert ax.plot(x[:, 0], list(x[:, 1]))[0].get_xydata().tolist() == x.tolist()
    assert ax.scatter(x[:, 0], x[:, 1], c=labels).get_array().tolist() == labels.tolist()
    assert ax.imshow(x).get_array().tolist() == x.tolist()
    assert ax.hist(x.view(-1), 2)[0].tolist() == [4, 4]


@pytest.mark.cpu_only
def test_matplotlib_reads_a_matrix_as_it_reads_an_array():
    from matplotlib.figure import Figure

    x, ax = torch.tensor([[0.0, 1], [3, 2], [4, 5], [7, 6]]), Figure().subplots()
    assert [line.get_ydata().tolist() for line in ax.plot(x)] == x.T.tolist()
    assert ax.hist(x, 2)[0].tolist() == [[2, 2], [2, 2]]  # one histogram for each column
    across, down = torch.meshgrid(torch.arange(2.0), torch.arange(4.0), indexing="xy")
    assert ax.contourf(across, down, x).zmax == 7
    with pytest.raises(RuntimeError, match=r"detach\(\)"):
        ax.plot(x.requires_grad_())


def test_a_variable_is_a_new_leaf_on_the_same_memory():
    from tinygrad_edu.autograd import Variable

    data = torch.tensor([1.0, 2.0])
    w = Variable(data, requires_grad=True)
    (w * w).sum().backward()
    w.data -= w.grad.data
    assert (data.tolist(), data.requires_grad, Variable(w * 2).requires_grad) == ([-1, -2], False, False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))])
def test_copies_are_independent(duplicate):
    x = torch.tensor([1.0, 2.0], dtype=torch.float64, requires_grad=True)
    twin, same = duplicate([x, x])
    x.data.zero_()
    assert twin is same
    assert (twin.tolist(), twin.dtype, twin.device, twin.requires_grad) == ([1, 2], x.dtype, x.device, True)


def test_functions_and_results_can_be_pickled():
    kept = [torch.tanh, torch.sum, torch.abs, torch.add, torch.float32, torch.Size([2])]
    assert pickle.loads(pickle.dumps(kept)) == kept
    assert pickle.loads(pickle.dumps(torch.eye(2).max(0))).indices.tolist() == [0, 1]


@pytest.mark.cpu_only
def test_printing():
    x = torch.tensor([[1.5, -2], [0.25, 100]], requires_grad=True)
    assert (
        str(x * 1) == "tensor([[  1.5000,  -2.0000],\n        [  0.2500, 100.0000]], grad_fn=<MulBackward0>)"
    )
    assert str(torch.tensor([1e-5, 1]).double()) == "tensor([1.0000e-05, 1.0000e+00], dtype=torch.float64)"
    assert str(torch.arange(2000)) == "tensor([   0,    1,    2,  ..., 1997, 1998, 1999])"
    assert str(torch.ones(2).max(0)) == "torch.return_types.max(\nvalues=tensor(1.),\nindices=tensor(0))"


def test_einsum_is_differentiable():
    a = torch.tensor([[1.0, 2], [3, 4]], requires_grad=True)
    trace_of_square = torch.einsum("ij,ji", a, a)
    trace_of_square.backward()
    assert (trace_of_square.item(), a.grad.tolist()) == (29, [[2, 6], [4, 8]])
    assert torch.einsum("...ii->...i", a).tolist() == [1, 4]


@pytest.mark.parametrize("samples", [5000, 50000], ids=["by comparing", "by searching"])
def test_multinomial_follows_its_weights(samples):
    generator = torch.Generator().manual_seed(0)
    draws = torch.multinomial(torch.tensor([0, 1.0, 0, 3, 0]), samples, True, generator=generator)
    shares = (draws.bincount(minlength=5) / samples).tolist()
    assert shares[::2] == [0, 0, 0]
    assert shares[1] == pytest.approx(0.25, abs=0.03)


def test_a_function_is_its_method():
    assert torch.exp is torch.Tensor.exp


@pytest.mark.parametrize(
    "source",
    [
        "import tinygrad_edu as torch; torch.nn.functional.relu, torch.nn.init.zeros_, torch.nn.utils; "
        "torch.optim.lr_scheduler.StepLR, torch.utils.data.DataLoader, torch.autograd.functional.jacobian; "
        "torch.backends.mps.is_available(), torch.linalg.norm, torch.random.manual_seed(0), torch.tensor(1)",
        "import tinygrad_edu.nn.functional as F, tinygrad_edu.nn as nn, tinygrad_edu.optim; "
        "import tinygrad_edu.utils.data, tinygrad_edu.backends.cudnn as cudnn; cudnn.benchmark = True",
        "from tinygrad_edu.utils.data import DataLoader; from tinygrad_edu.nn import functional, init; "
        "from tinygrad_edu.optim.lr_scheduler import StepLR; from tinygrad_edu.autograd import grad; "
        "from tinygrad_edu import Tensor, einsum, nn, optim, tensor; tensor(1)",
        "from tinygrad_edu import *; zeros(1), nn.Linear, save",
    ],
)
def test_import_spellings(source):
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_namespace_holds_only_public_names():
    loose = {
        name for name, value in vars(torch).items() if name[0] != "_" and not isinstance(value, type(torch))
    }
    assert loose <= set(torch.__all__)

"""Where PyTorch gives a wrong gradient without a word, the gradient is right or there is an error."""

import numpy as np
import pytest

import tinygrad_edu as torch

# The graph copies small values and borrows large ones, so both are tried.
sizes = pytest.mark.parametrize("size", [1, 1000])


def twos(size):
    return torch.full((size,), 2.0, requires_grad=True)


@sizes
@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.data.add_(5),
        lambda x: x.detach().zero_(),
        lambda x: x.data[:1].fill_(7),
        lambda x: x.data.view(1, -1).T.__setitem__([0], 7),
        lambda x: x.data.normal_(),
        lambda x: torch.add(x.data, 5, out=x.data),
    ],
)
def test_a_write_through_data_raises(size, write):
    x = twos(size)
    y = (x * x).sum()
    write(x)
    with pytest.raises(RuntimeError, match="modified by an in-place operation after 'mul'"):
        y.backward()


@sizes
def test_assigning_data_leaves_the_graph_its_old_value(size):
    x = twos(size)
    y = (x * x).sum()
    x.data = x.data + 5
    y.backward()
    assert x.grad.tolist() == [4] * size


@pytest.mark.cpu_only
@sizes
@pytest.mark.parametrize("early", [False, True], ids=["handed out later", "handed out before"])
@pytest.mark.parametrize("hand_out", [lambda t: t.numpy(), np.asarray, lambda t: t[:].T.numpy()])
def test_a_write_through_numpy_does_not_reach_the_graph(size, early, hand_out):
    x = twos(size)
    array = hand_out(x.detach()) if early else None
    y = (x * x).sum()
    (array if early else hand_out(x.detach()))[:] += 5
    y.backward()
    assert (x.tolist(), x.grad.tolist()) == ([7] * size, [4] * size)


@pytest.mark.cpu_only
@sizes
@pytest.mark.parametrize("wrap", [lambda a: a, torch.from_numpy, torch.as_tensor])
def test_a_numpy_operand_that_changes_later(size, wrap):
    x, scale = twos(size), np.full(size, 3, "float32")
    y = (x * wrap(scale)).sum()
    scale[:] = 100
    y.backward()
    assert x.grad.tolist() == [3] * size


@pytest.mark.parametrize("size", [2, 1000])
@pytest.mark.parametrize("wrap", [lambda a: a, torch.from_numpy])
def test_a_numpy_index_that_changes_later(size, wrap):
    x, index = twos(2), np.zeros(size, "int64")
    y = x[wrap(index)].sum()
    index[:] = 1
    y.backward()
    assert x.grad.tolist() == [size, 0]


@pytest.mark.parametrize(
    "write", [lambda t, v: t.__setitem__([1, 1], v), lambda t, v: t.scatter_(0, torch.tensor([1, 1]), v)]
)
def test_an_overwritten_value_gets_no_gradient(write):
    t, v = torch.zeros(3), torch.tensor([10.0, 20.0], requires_grad=True)
    write(t, v)
    t.sum().backward()
    assert v.grad.tolist() == [float(value == t[1].item()) for value in v.tolist()]
    assert v.grad.sum().item() == 1


@sizes
@pytest.mark.parametrize("op", [lambda x: x, lambda x: x + 0, lambda x: x.view(-1)])
def test_grad_does_not_share_the_seed(size, op):
    x, seed = twos(size), torch.ones(size)
    op(x).backward(seed)
    x.grad.mul_(5)
    assert seed.tolist() == [1] * size


def test_a_view_taken_before_a_write_follows_it():
    x = twos(2)
    base = x * 1
    first = base[0]
    base *= x
    first.backward()
    assert x.grad.tolist() == [4, 0]


def test_a_view_taken_under_no_grad_cannot_write_into_the_graph():
    base = torch.zeros(2)
    early = base[:]
    base += twos(2)
    with torch.no_grad():
        views = base[:1], early[:1]
    for view in views:
        with pytest.raises(RuntimeError, match="taken under no_grad"):
            view.zero_()


def test_a_list_of_scalar_tensors_is_not_read_as_a_tuple():
    with pytest.raises(IndexError, match="ambiguous"):
        torch.eye(2)[[torch.tensor(0), torch.tensor(1)]]

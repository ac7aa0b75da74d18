import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import tinygrad_edu as torch
from tests.ops import table
from tests.ops.differences import as_tuple, check, leaves
from tinygrad_edu import Tensor
from tinygrad_edu.backend import xp


def each(ops):
    return pytest.mark.parametrize("op", ops, ids=[op.name for op in ops])


def draw(op, shapes, rng):
    return [np.asarray(rng.uniform(*op.domain, shape)) for shape in shapes]


def check_over_shapes(op, function):
    @settings(max_examples=8, derandomize=True, deadline=None)
    @given(op.shapes.more, st.integers(0, 2**16))
    def run(shapes, seed):
        rng = np.random.default_rng(seed)
        check(function, draw(op, shapes, rng), rng, op.order)

    for shapes in op.shapes.always:
        run = example(shapes, 0)(run)
    run()


@each(table.PURE)
def test_op(op):
    check_over_shapes(op, op.call)


@each(table.IN_PLACE)
def test_in_place_op(op):
    def both_ways(x, *others):
        whole, base = x * 1, torch.stack([x, x * x])
        seen_before = base[0]
        op.call(whole, *others)
        op.call(base[0], *others)
        return whole, base, seen_before

    check_over_shapes(op, both_ways)


@each(table.PURE)
def test_a_result_that_shares_memory_shares_its_version(op):
    for shapes in op.shapes.always:
        xs = leaves(draw(op, shapes, np.random.default_rng(0)))
        for y in as_tuple(op.call(*xs)):
            for x in xs:
                assert not xp.overlaps(x.array, y.array) or x._memory() is y._memory()


@pytest.mark.parametrize("cast", table.CASTS.values(), ids=table.CASTS)
def test_a_cast_passes_the_gradient_back_in_the_first_dtype(cast):
    x = torch.tensor([1.0, 2.0], dtype=torch.float64, requires_grad=True)
    (slope,) = torch.autograd.grad((cast(x) ** 3).sum(), x, create_graph=True)
    (bend,) = torch.autograd.grad(slope.sum(), x)
    assert (slope.tolist(), bend.tolist()) == ([3, 12], [6, 12])
    assert (slope.dtype, bend.dtype, bend.device) == (x.dtype, x.dtype, x.device)


def test_no_public_method_is_missing_from_the_table():
    listed = {op.name.split()[0] for op in table.PURE + table.IN_PLACE}
    listed |= {*table.CASTS, *table.WITHOUT_GRADIENT.split(), table.NEEDS_A_GPU}
    known = [getattr(Tensor, name, None) for name in listed]  # an alias is the same function
    assert [name for name in dir(Tensor) if name[0] != "_" and getattr(Tensor, name) not in known] == []


@pytest.mark.parametrize(
    ("order", "wrong"), [(1, lambda x: x * x.detach()), (2, lambda x: x * x - (x - x.detach()) ** 2)]
)
def test_the_check_itself_can_fail(order, wrong):
    at, rng = [np.array([1.0, 2.0])], np.random.default_rng(0)
    if order == 2:
        check(wrong, at, rng, 1)
    with pytest.raises(AssertionError):
        check(wrong, at, rng, order)

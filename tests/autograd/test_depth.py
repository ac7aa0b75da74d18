"""Depth costs no recursion, and no more than linear work."""

import subprocess
import sys

import pytest

from tests.autograd.helpers import leaf
from tinygrad_edu.autograd import grad

MILLION = """
import gc, weakref
from tinygrad_edu import Tensor

gc.disable()  # so that the graph can be freed only by having no cycles
y = x = Tensor(0.0, requires_grad=True)
one = Tensor(1.0)
for i in range(500_000):
    y = y * one + x
    if i == 0:
        deepest = weakref.ref(y.grad_fn)
y.backward()
print(x.grad.item(), deepest() is None)
del y
print(deepest() is None)
"""


@pytest.mark.slow
def test_a_million_ops_are_differentiated_and_freed():
    done = subprocess.run([sys.executable, "-c", MILLION], capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, ["500001.0", "False", "True"], "")


def lines_run(function, depth):
    count = 0

    def trace(frame, event, arg):
        nonlocal count
        count += 1
        return trace

    outer = sys.gettrace()
    sys.settrace(trace)
    try:
        function(depth)
    finally:
        sys.settrace(outer)
    return count


@pytest.mark.parametrize(
    "differentiate",
    [
        lambda y, xs: y.backward(),
        lambda y, xs: y.backward(inputs=xs),
        lambda y, xs: grad(y, xs),
        lambda y, xs: grad(grad(y, xs[0], create_graph=True), xs, allow_unused=True),
    ],
    ids=["backward", "inputs", "grad", "second"],
)
def test_work_grows_in_proportion_to_depth(differentiate):
    def run(depth):
        xs = [leaf(1.0) for _ in range(depth)]
        y = xs[0]
        for x in xs:
            y = (y * x).tanh()
        differentiate(y, xs)

    run(2)
    assert lines_run(run, 400) < 4.1 * lines_run(run, 100)


def test_a_long_line_of_views_is_written_through():
    x = leaf([1.0, 2.0])
    view = base = x * 1
    for _ in range(3 * sys.getrecursionlimit()):
        view = view[:]
    view *= 3
    (view + base).sum().backward()
    assert x.grad.tolist() == [6, 6]

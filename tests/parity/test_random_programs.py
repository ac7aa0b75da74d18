"""Seeded programs that mix ops, views and in-place writes give PyTorch's answer, or a clear error."""

import random
import warnings

import pytest
import torch

import tinygrad_edu
from tests.parity.harness import assert_same, noise, run

# In a step, {a} and {b} are earlier tensors, {d} is a dimension of {a}, and {i} an index along its first.
OPS = [
    "{a} + {b}", "{a} * {b}", "{a} - 2", "{a} / ({b} * {b} + 1)", "{a}.tanh()", "{a}.sin()", "{a}.relu()",
    "{a} ** 2", "{a}.sum({d}, keepdim=True)", "{a}.mean({d})", "{a}.softmax({d})", "{a}.cumsum({d})",
    "{a}.flip({d})", "{a} @ {b}", "T.cat([{a}, {b}], {d})", "T.stack([{a}, {b}])",
    "T.where({a} > 0.1, {a}, {b})", "{a}.clone()", "{a}[[{i}, 0, {i}]]", "{a}[{a} > 0.1]",
    "{a}.clamp(-0.7, 0.7)", "{a}.max({d}).values", "{a}.detach() * 1",
]  # fmt: skip
VIEWS = [
    "{a}[{i}]", "{a}[1:]", "{a}[..., ::2]", "{a}[None]", "{a}.transpose(0, {d})", "{a}.view(-1)",
    "{a}.squeeze()", "{a}.unsqueeze({d})", "{a}.narrow({d}, 0, 1)", "{a}.expand(2, *{a}.shape)",
    "{a}.detach()",
]  # fmt: skip
# A source is cloned first: with one that overlaps the destination, PyTorch's result is undefined.
WRITES = [
    "{a} += {b}.clone()", "{a} *= {b}.clone()", "{a} -= 0.3", "{a} *= 1.5", "{a}.relu_()", "{a}.tanh_()",
    "{a}.zero_()", "{a}.copy_({b}.clone())", "{a}[{i}] = {b}.sum()", "{a}[{i}] += {b}.mean()",
    "{a}[1:] = 0.25", "{a}[{a} < 0.1] = 0.5", "{a}[[{i}]] = {b}.mean()", "{a}[[{i}]] *= 2",
    "{a}.masked_fill_({b} > 0.1, -1)", "{a}.clamp_(max=0.6)", "{a} *= {a}", "with T.no_grad(): {a} += 1",
]  # fmt: skip
PER_TEST = 100


def program(seed, arrays):
    """Add steps at random, and keep those that PyTorch accepts."""
    rng = random.Random(seed)
    scope = {"T": torch} | {name: torch.tensor(a, requires_grad=True) for name, a in arrays.items()}
    lines, names = ["t0 = x * 1", "t1 = y + x", "t2 = y.detach() * 2"], ["t0", "t1", "t2"]
    exec("\n".join(lines), scope)
    while len(lines) < 14:
        kind = rng.choice([OPS, VIEWS, WRITES])
        a, b = rng.choice(names + ([] if kind is WRITES else ["x"])), rng.choice([*names, "x", "y"])
        shape = scope[a].shape or (1,)
        if kind is WRITES and 0 in scope[a].stride():
            continue
        line = rng.choice(kind).format(a=a, b=b, d=rng.randrange(len(shape)), i=rng.randrange(shape[0] or 1))
        line = line if kind is WRITES else f"t{len(names)} = {line}"
        try:
            with warnings.catch_warnings(action="ignore"):
                exec(line, scope)
        except (RuntimeError, IndexError):
            continue
        lines.append(line)
        names += [] if kind is WRITES else [f"t{len(names)}"]
    # Every tensor shows what the writes did to it, and two of them are differentiated.
    return "\n".join(
        [*lines, f"[t.detach() for t in ({', '.join(names)})], {', '.join(rng.sample(names, 2))}"]
    )


@pytest.mark.parametrize("size", [3, 18], ids=["copied when saved", "borrowed when saved"])
@pytest.mark.parametrize("batch", range(4))
def test_random_programs(batch, size):
    arrays = {name: noise(name, (size, size)) for name in "xy"}
    answered, refused = 0, []
    for seed in range(batch * PER_TEST, (batch + 1) * PER_TEST):
        source = program(seed, arrays)
        try:
            theirs = run(torch, source, arrays)
        except RuntimeError:
            continue
        try:
            ours = run(tinygrad_edu, source, arrays)
        except RuntimeError as error:
            assert any(cause in str(error) for cause in ("in-place", "contiguous", "expand()")), source
            refused.append(source)
            continue
        # An input that only an overwritten value used may get zeros from one library and None from the other.
        for _, grads in (ours, theirs):
            grads.update({name: None for name, g in grads.items() if g and not g["array"].any()})
        assert_same(ours, theirs, f"{source}\n")
        answered += 1
    assert answered > PER_TEST / 2
    assert len(refused) <= answered / 25, refused


PARTS = [
    "0", "-1", ":", "1:", ":-1", "::2", "None", "...", "[1, 0]", "[[0], [1]]", "T.tensor([-1, 0])",
    "T.tensor(1)", "range(2)", "T.tensor([True, False, True])", "T.eye(3) > 0", "np.array([2, 0])", "True",
]  # fmt: skip
USES = [
    "h[{}]",
    "h[{}] = s; h",
    "h[{0}] = h[{0}].clone().sin(); h",
    "h = h.detach(); h[{}] = 7; h",
    "h[{}].zero_(); h",
]


def assert_same_where_pytorch_answers(sources, arrays):
    answered = 0
    for source in sources:
        try:
            theirs = run(torch, source, arrays)
        except (RuntimeError, IndexError):
            continue
        assert_same(run(tinygrad_edu, source, arrays), theirs, source)
        answered += 1
    assert answered > len(sources) / 3


@pytest.mark.parametrize("use", USES)
def test_random_indices(use):
    rng = random.Random(use)
    indices = [", ".join(rng.sample(PARTS, rng.randint(1, 4))) for _ in range(300)]
    sources = ["h = x + 0; " + use.format(index) for index in indices]
    assert_same_where_pytorch_answers(sources, {"x": noise("x", (3, 3, 3, 3)), "s": noise("s", ())})


def test_random_equations():
    rng = random.Random(0)
    arrays = {
        "a": noise("a", (2,)),
        "b": noise("b", (2, 2)),
        "c": noise("c", (2, 1, 2)),
        "d": noise("d", (2, 2, 2)),
    }
    sources = []
    for _ in range(400):
        names = rng.choices("abcd", k=rng.randint(1, 3))
        terms = [rng.choices("ijkl", k=arrays[name].ndim) for name in names]
        for term in terms:
            if rng.random() < 0.2:
                start = rng.randrange(len(term))
                term[start : start + rng.randrange(3)] = ["..."]
        used = sorted({label for term in terms for label in term})
        output = "->" + "".join(rng.sample(used, rng.randint(0, len(used)))) if rng.random() < 0.7 else ""
        sources.append(f"T.einsum('{','.join(map(''.join, terms))}{output}', {', '.join(names)})")
    assert_same_where_pytorch_answers(sources, arrays)

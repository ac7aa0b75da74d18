import subprocess
import sys
from collections import OrderedDict, namedtuple

import numpy as np
import pytest

import tinygrad_edu as torch
from tinygrad_edu.backend import xp
from tinygrad_edu.utils import data
from tinygrad_edu.utils.data import DataLoader, Subset, TensorDataset, default_collate, random_split

Point = namedtuple("Point", "x y")


def numbered(n=10):
    return TensorDataset(torch.arange(2.0 * n).reshape(n, 2), torch.arange(n))


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def labels(loader):
    return [y.tolist() for _, y in loader]


def test_it_is_there_after_importing_the_package_alone():
    code = "import tinygrad_edu as torch; print(torch.utils.data.DataLoader.__name__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "DataLoader"


@pytest.mark.parametrize(
    ("n", "drop_last", "expected"),
    [
        (5, False, [[0, 1], [2, 3], [4]]),
        (5, True, [[0, 1], [2, 3]]),
        (2, False, [[0, 1]]),
        (1, True, []),
        (0, False, []),
    ],
)
def test_batches_and_their_number(n, drop_last, expected):
    loader = DataLoader(numbered(n), 2, drop_last=drop_last, num_workers=2, pin_memory=True)
    assert labels(loader) == labels(loader) == expected
    assert len(loader) == len(expected)


def test_shuffling_keeps_rows_together_and_changes_with_each_epoch():
    loader = DataLoader(numbered(50), 50, shuffle=True)
    ((x, first),), ((_, second),) = loader, loader
    assert first.tolist() != second.tolist()
    assert sorted(first.tolist()) == sorted(second.tolist()) == list(range(50))
    assert x[:, 0].tolist() == (2 * first).tolist()


def test_a_seed_repeats_the_order():
    def order(seed, generator=None):
        torch.manual_seed(seed)
        return labels(DataLoader(numbered(), 4, shuffle=True, generator=generator))

    assert order(1) == order(1) != order(2)
    assert order(1, seeded()) == order(2, seeded())


@pytest.mark.parametrize(
    "wrap",
    [
        lambda d: d,
        lambda d: Subset(d, [7, -1, 2, 2, 0]),
        lambda d: Subset(d, range(3, 9)),
        lambda d: Subset(d, np.array([3, 1])),
        lambda d: Subset(Subset(d, torch.tensor([9, 8, 7, 6])), [3, 0, 1]),
        lambda d: random_split(d, [0.7, 0.3])[0],
    ],
)
def test_one_gather_gives_what_collating_each_example_gives(wrap, monkeypatch):
    dataset = wrap(numbered())
    slow = list(DataLoader([dataset[i] for i in range(len(dataset))], 3, True, generator=seeded()))
    take, calls = xp.take, []
    monkeypatch.setattr(xp, "take", lambda *args: calls.append(1) or take(*args))
    fast = list(DataLoader(dataset, 3, True, generator=seeded()))
    assert len(calls) == 2 * len(slow)
    assert repr(fast) == repr(slow)


def test_a_batch_is_a_copy_and_stays_in_the_graph():
    x = torch.ones(3, requires_grad=True)
    for (batch,) in DataLoader(TensorDataset(x), 2):
        batch *= 2
        batch.sum().backward()
    assert (x.tolist(), x.grad.tolist()) == ([1, 1, 1], [2, 2, 2])


@pytest.mark.parametrize("base", [TensorDataset, Subset])
def test_a_subclass_keeps_its_own_getitem(base):
    class Negated(base):
        def __getitem__(self, index):
            return tuple(-t for t in super().__getitem__(index))

    dataset = Negated(*numbered().tensors) if base is TensorDataset else Negated(numbered(), range(10))
    assert labels(DataLoader(Subset(dataset, [1, 2]), 2)) == [[-1, -2]]


def test_a_dataset_of_your_own():
    class Squares(data.Dataset):
        def __len__(self):
            return 3

        def __getitem__(self, i):
            return {"n": i, "square": np.array([i * i], np.float32), "name": f"#{i}"}

    first, last = DataLoader(Squares(), 2)
    assert (first["n"].tolist(), first["square"].tolist(), first["name"]) == (
        [0, 1],
        [[0], [1]],
        ["#0", "#1"],
    )
    assert (last["square"].dtype, len(Squares() + Squares())) == (torch.float32, 6)
    assert list(DataLoader(Squares() + Squares(), 4, collate_fn=lambda b: [e["n"] for e in b])) == [
        [0, 1, 2, 0],
        [1, 2],
    ]


def test_collate_keeps_structure_and_picks_dtypes():
    example = (1, 0.1, True, np.float32(1), "a", Point(1, [2, 3]), OrderedDict(k=torch.ones(2)))
    batch = default_collate([example] * 3)
    assert [t.dtype for t in batch[:4]] == [torch.int64, torch.float64, torch.bool, torch.float32]
    assert (type(batch), batch[1].tolist(), batch[4]) == (list, [0.1] * 3, ("a",) * 3)
    assert [t.tolist() for t in batch[5].y] == [[2] * 3, [3] * 3]
    assert (type(batch[6]), batch[6]["k"].shape) == (OrderedDict, (3, 2))


def test_a_tensor_or_an_array_is_a_dataset():
    for rows in (torch.eye(3), np.eye(3)):
        assert [batch.tolist() for batch in DataLoader(rows, 2)] == [[[1, 0, 0], [0, 1, 0]], [[0, 0, 1]]]


def test_no_batching():
    ((x, y),) = DataLoader([(np.ones(2), 5)], batch_size=None)
    assert (isinstance(x, torch.Tensor), x.shape, y) == (True, (2,), 5)


def test_a_stream():
    class Count(data.IterableDataset):
        def __iter__(self):
            return iter(range(5))

    assert [batch.tolist() for batch in DataLoader(Count(), 2, drop_last=True)] == [[0, 1], [2, 3]]
    with pytest.raises(ValueError, match="own order"):
        DataLoader(Count(), shuffle=True)


def test_samplers():
    def visit(sampler):
        (batch,) = labels(DataLoader(numbered(3), 99, sampler=sampler))
        assert len(batch) == len(sampler)
        return sorted(batch)

    assert visit(data.SubsetRandomSampler(torch.tensor([2, 0]))) == [0, 2]
    assert visit(data.RandomSampler(range(3), num_samples=6)) == [0, 0, 1, 1, 2, 2]
    assert set(visit(data.RandomSampler(range(3), True, 50))) == {0, 1, 2}
    assert set(visit(data.WeightedRandomSampler([1, 0, 1], 50))) == {0, 2}
    assert labels(DataLoader(numbered(), batch_sampler=[[3], [1, 2]])) == [[3], [1, 2]]


@pytest.mark.parametrize(
    ("lengths", "expected"),
    [([7, 3], [7, 3]), ([0.8, 0.2], [8, 2]), ([0.35, 0.35, 0.3], [4, 3, 3]), ([10, 0], [10, 0])],
)
def test_random_split_deals_each_example_once(lengths, expected):
    parts = random_split(numbered(), lengths, seeded())
    dealt = [y.item() for part in parts for _, y in part]
    assert [len(part) for part in parts] == expected
    assert dealt != sorted(dealt) == list(range(10))
    assert parts[0].indices == random_split(numbered(), lengths, seeded())[0].indices


def test_an_empty_fraction_is_pointed_out():
    with pytest.warns(UserWarning, match="Part 1"):
        random_split(numbered(), [0.99, 0.01])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: TensorDataset(np.ones(2)), TypeError, r"ndarray.*tensor\(X\)"),
        (lambda: TensorDataset(torch.ones(2), torch.ones(3)), ValueError, r"\(2,\) and \(3,\)"),
        (lambda: TensorDataset(torch.tensor(1)), ValueError, "row"),
        (lambda: random_split(numbered(), [8, 3]), ValueError, "add up"),
        (lambda: random_split(numbered(), [0.8, 0.3]), ValueError, "add up"),
        (lambda: random_split(numbered(), [12, -2]), ValueError, "add up"),
        (lambda: DataLoader(numbered(), 0), ValueError, "batch_size"),
        (lambda: DataLoader(numbered(), 2.0), ValueError, "batch_size"),
        (lambda: DataLoader(numbered(), shuffle=True, sampler=[0]), ValueError, "only one"),
        (lambda: DataLoader(numbered(0), shuffle=True), ValueError, "empty"),
        (lambda: DataLoader(zip("a", "b")), TypeError, "list"),
        (lambda: setattr(DataLoader(numbered()), "batch_size", 2), ValueError, "new DataLoader"),
        (lambda: list(DataLoader(Subset(numbered(), [10]))), IndexError, "10"),
        (lambda: list(DataLoader(numbered(), sampler=[10])), IndexError, "10"),
        (lambda: default_collate([torch.ones(2), torch.ones(3)]), RuntimeError, "collate_fn"),
        (lambda: default_collate([np.ones(2), np.ones(3)]), RuntimeError, r"\(2,\) and \(3,\)"),
        (lambda: default_collate([[1], [1, 2]]), RuntimeError, "collate_fn"),
        (lambda: default_collate([None]), TypeError, "NoneType"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()

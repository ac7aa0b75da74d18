"""From the same weights, optimizers, schedules and whole models follow PyTorch's trajectory."""

import pytest
import safetensors.torch
import torch

import tinygrad_edu
from tests.parity.harness import LIBRARIES, assert_same, fill, noise, plain

STEPS = 100
OPTIMIZERS = [
    ("SGD", {"lr": 0.05}),
    ("SGD", {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.01}),
    ("SGD", {"lr": 0.05, "momentum": 0.9, "nesterov": True}),
    ("SGD", {"lr": 0.05, "momentum": 0.5, "dampening": 0.3}),
    ("RMSprop", {}),
    ("RMSprop", {"lr": 0.003, "alpha": 0.9, "momentum": 0.5, "centered": True, "weight_decay": 0.01}),
    ("Adam", {}),
    ("Adam", {"lr": 0.02, "betas": (0.8, 0.95), "eps": 1e-3, "weight_decay": 0.1, "amsgrad": True}),
    ("AdamW", {}),
    ("AdamW", {"lr": 0.02, "weight_decay": 0.3}),
]
SCHEDULERS = [
    ("StepLR", {"step_size": 30}),
    ("StepLR", {"step_size": 7, "gamma": 0.8}),
    ("ExponentialLR", {"gamma": 0.97}),
    ("CosineAnnealingLR", {"T_max": 100}),
    ("CosineAnnealingLR", {"T_max": 30, "eta_min": 0.01}),
]


def mlp(T):
    nn = T.nn
    layers = nn.Linear(5, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 8), nn.Tanh(), nn.Linear(8, 3)
    return nn.Sequential(*layers), T.tensor(noise("points", (12, 5)))


def cnn(T):
    nn = T.nn
    model = nn.Sequential(
        nn.Conv2d(1, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2),
        nn.Conv2d(4, 6, 3), nn.Sigmoid(), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(6, 3),
    )  # fmt: skip
    return model, T.tensor(noise("images", (12, 1, 8, 9)))


def transformer(T):
    nn, F = T.nn, T.nn.functional

    class Block(nn.Module):
        def __init__(self, by_hand):
            super().__init__()
            self.by_hand = by_hand
            self.norm, self.qkv = nn.LayerNorm(8), nn.Linear(8, 24, bias=False)
            self.mlp = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8))
            self.register_buffer("tril", T.tril(T.ones(5, 5)))

        def forward(self, x):
            B, N, C = x.size()
            q, k, v = (
                t.view(B, N, 2, C // 2).transpose(1, 2) for t in self.qkv(self.norm(x)).split(C, dim=2)
            )
            if self.by_hand:
                scores = (q @ k.transpose(-2, -1) * k.size(-1) ** -0.5).masked_fill(
                    self.tril == 0, float("-inf")
                )
                mixed = F.softmax(scores, dim=-1) @ v
            else:
                mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + mixed.transpose(1, 2).contiguous().view(B, N, C)
            return x + self.mlp(x)

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.tables = nn.ModuleDict({"token": nn.Embedding(7, 8), "place": nn.Embedding(5, 8)})
            self.blocks, self.head = nn.ModuleList([Block(True), Block(False)]), nn.Linear(8, 3)

        def forward(self, tokens):
            x = self.tables.token(tokens) + self.tables["place"](T.arange(tokens.shape[1]))
            for block in self.blocks:
                x = block(x)
            return self.head(x[:, -1, :])

    return Model(), T.tensor((abs(noise("tokens", (12, 5))) * 100).astype("int64") % 7)


def trajectory(T, build, optimizer, scheduler=None):
    """The loss and the learning rates of each step, and the final state. In float64, so errors stay small."""
    model, inputs = build(T)
    model, labels = fill(T, model.double()), T.arange(len(inputs)) % 3
    first, *others = model.parameters()
    groups = [{"params": [first], "lr": 0.02}, {"params": others}]
    optimizer = getattr(T.optim, optimizer[0])(groups, **optimizer[1])
    scheduler = scheduler and getattr(T.optim.lr_scheduler, scheduler[0])(optimizer, **scheduler[1])
    history = []
    for step in range(STEPS):
        optimizer.zero_grad()
        loss = T.nn.functional.cross_entropy(model(inputs), labels, label_smoothing=0.1)
        loss.backward()
        if step % 10 == 3:
            first.grad = None  # a parameter that sits a step out must not age
        optimizer.step()
        if scheduler:
            scheduler.step()
        history.append([loss.item(), *(group["lr"] for group in optimizer.param_groups)])
    return history, plain(T, model.eval()(inputs), []), plain(T, model.state_dict(), [])


def small(T):
    return T.nn.Sequential(T.nn.Linear(5, 4), T.nn.Tanh(), T.nn.Linear(4, 3)), mlp(T)[1]


def assert_same_trajectory(*setup):
    assert_same(trajectory(tinygrad_edu, *setup), trajectory(torch, *setup), tolerance=1e-6)


@pytest.mark.parametrize("optimizer", OPTIMIZERS, ids=str)
def test_optimizer(optimizer):
    assert_same_trajectory(small, optimizer)


@pytest.mark.parametrize("scheduler", SCHEDULERS, ids=str)
def test_scheduler(scheduler):
    assert_same_trajectory(small, OPTIMIZERS[1], scheduler)


@pytest.mark.parametrize("build", [mlp, cnn, transformer])
def test_model(build):
    assert_same_trajectory(build, ("AdamW", {"lr": 0.003, "eps": 1e-6}))


@pytest.mark.parametrize("build", [mlp, cnn, transformer])
def test_printed_model(build):
    theirs, ours = (repr(build(T)[0]) for T in LIBRARIES)
    assert ours == theirs


@pytest.mark.parametrize("build", [mlp, cnn, transformer])
def test_a_state_dict_goes_to_pytorch_and_back(build, tmp_path):
    (theirs, their_inputs), (ours, inputs) = (build(T) for T in LIBRARIES)
    ours.double()(inputs)  # moves the running statistics
    expected = plain(tinygrad_edu, ours.eval()(inputs), [])

    tinygrad_edu.save(ours.state_dict(), tmp_path / "there.safetensors")
    theirs.double().load_state_dict(safetensors.torch.load_file(tmp_path / "there.safetensors"))
    assert_same(expected, plain(torch, theirs.eval()(their_inputs), []))

    safetensors.torch.save_file(theirs.state_dict(), tmp_path / "back.safetensors")
    fresh = build(tinygrad_edu)[0].double()
    fresh.load_state_dict(tinygrad_edu.load(tmp_path / "back.safetensors"))
    assert_same(expected, plain(tinygrad_edu, fresh.eval()(inputs), []), tolerance=1e-12)

"""Each program on which another engine went wrong gives PyTorch's recorded answer."""

import json
from pathlib import Path

import pytest

import tinygrad_edu
from tests.known_faults import cases

ANSWERS = json.loads(Path(__file__).with_name("answers.json").read_text())


def approximately(answer):
    if isinstance(answer, list):
        return [approximately(item) for item in answer]
    return pytest.approx(answer, rel=1e-4, abs=1e-6, nan_ok=True) if isinstance(answer, float) else answer


@pytest.mark.parametrize("name", [name for name in vars(cases) if name.startswith("case_")])
def test_case(name, device):
    result = getattr(cases, name)(tinygrad_edu)
    if (name, device) == ("case_negative_label_raises", "cuda"):  # the GPU reports it at the next read
        result = cases._outcome(tinygrad_edu.zeros(1).item)
    assert result == approximately(ANSWERS[name])

"""The digit and text examples learn."""

import math
import runpy
from collections import Counter
from itertools import pairwise
from pathlib import Path
from pydoc_data.topics import topics

import pytest


def main_of(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))["main"]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "least"), [("digits", 0.96), ("digits_cnn", 0.97)])
def test_held_out_digits_are_read(name, least, device):
    assert main_of(name)(["--device", device]) >= least


@pytest.mark.slow
def test_the_transformer_beats_any_model_of_one_character(device):
    text = " ".join(" ".join(topics.values()).split())
    singles, pairs = Counter(text), Counter(pairwise(text))
    bigram_loss = -sum(n * math.log(n / singles[first]) for (first, _), n in pairs.items()) / len(text)
    assert main_of("char_transformer")(["--device", device, "--steps", "300"]) < bigram_loss - 0.2


@pytest.mark.parametrize("name", ["digits", "digits_cnn", "char_transformer"])
def test_an_unknown_device_is_a_usage_error(name, capsys):
    with pytest.raises(SystemExit):
        main_of(name)(["--device", "tpu"])
    assert "Unknown device 'tpu'" in capsys.readouterr().err


def test_the_transformer_needs_enough_text(tmp_path, capsys):
    (tmp_path / "short.txt").write_text("Too short.")
    with pytest.raises(SystemExit):
        main_of("char_transformer")(["--text", str(tmp_path / "short.txt")])
    assert "at least 330 characters" in capsys.readouterr().err

import runpy

import pytest
from PIL import Image

from tests.examples.running import EXAMPLES


@pytest.fixture
def main(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return runpy.run_path(str(EXAMPLES / "spiral.py"))["main"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_it_learns_the_spiral_and_saves_four_pictures(main, seed, device, tmp_path, capsys):
    fresh = main(["--device", device, "--seed", str(seed)])
    assert fresh >= 0.98
    printed = capsys.readouterr()
    assert f"{fresh:.1%} on fresh points" in printed.out and "1000/1000" in printed.err
    for name in ("decision_boundary", "embedding", "loss", "graph"):
        with Image.open(tmp_path / "out" / f"{name}.png") as image:
            assert min(image.size) > 300


@pytest.mark.slow
def test_a_seed_repeats_a_run(main, tmp_path):
    for folder, seed in (("a", "3"), ("b/c", "3"), ("d", "4")):
        main(["--steps", "3", "--seed", seed, "--out", folder])
    a, c, d = ((tmp_path / folder / "embedding.png").read_bytes() for folder in ("a", "b/c", "d"))
    assert a == c != d


@pytest.mark.parametrize(
    ("argv", "message"),
    [(["--steps", "0"], "at least 1"), (["--device", "tpu"], "Unknown device"), (["--out", "file"], "file")],
)
def test_bad_arguments_stop_it_before_training(main, argv, message, tmp_path, capsys):
    (tmp_path / "file").touch()
    with pytest.raises(SystemExit):
        main(argv)
    error = capsys.readouterr().err
    assert message in error and "Training" not in error

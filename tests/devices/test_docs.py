"""The code in docs/gpu.md runs."""

import re
from pathlib import Path


def test_the_examples_run_on_the_gpu(gpu):
    names = {}
    for block in re.findall(
        r"(?s)```python\n(.*?)```", (Path(__file__).parents[2] / "docs/gpu.md").read_text("utf-8")
    ):
        exec(block, names)
    assert names["model"][0].weight.grad.device.type == "cuda"
    assert gpu.tf32

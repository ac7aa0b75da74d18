import pytest

import tinygrad_edu as torch
from tests.devices import strict


@pytest.mark.cpu_only
def test_a_number_on_the_cpu_gets_its_gradient_back_from_the_gpu():
    with strict.installed():
        a = torch.ones(2, requires_grad=True)
        ((a * a).sum() * torch.ones(3, device="cuda")).sum().backward()
        assert (a.grad.device.type, a.grad.tolist()) == ("cpu", [6, 6])

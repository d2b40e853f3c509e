import copy
import subprocess
import sys
import sysconfig
from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional as F

from cl_sweeps.backbones.network import repeated_statistics
from cl_sweeps.backbones.norm import NormAct, has_triton


def test_one_repeated_pass_moves_the_statistics_like_two():
    once, twice, images = NormAct(3), NormAct(3), torch.randn(4, 3, 5, 5)
    with repeated_statistics(once, 2):
        once(images)
    twice(images), twice(images)
    torch.testing.assert_close((once.running_mean, once.running_var), (twice.running_mean, twice.running_var))
    assert once.momentum == twice.momentum


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(32, 64, 32, 32), (32, 512, 4, 4), (7, 20, 5, 3), (3, 4, 1, 1), (200, 16, 32, 32)])
@pytest.mark.parametrize(("relu", "has_shortcut"), [(True, True), (True, False), (False, False)])
def test_fused_kernels_match_float64(shape, relu, has_shortcut):
    torch.manual_seed(0)
    layer = NormAct(shape[1], relu=relu).cuda()
    torch.nn.init.normal_(layer.weight), torch.nn.init.normal_(layer.bias)
    exact = copy.deepcopy(layer).double()
    x, shortcut, grad = (2 * torch.randn(3, *shape, device="cuda") + 1).bfloat16()
    assert layer.fusable(x)

    def run(module, dtype):
        inputs = [tensor.to(dtype).clone().requires_grad_() for tensor in (x, shortcut)[: 1 + has_shortcut]]
        if dtype == torch.bfloat16:
            output = module(*inputs)
        else:
            output = F.batch_norm(inputs[0], module.running_mean, module.running_var, module.weight, module.bias, True)
            output = output + sum(inputs[1:])
            output = output.relu() if relu else output
        grads = torch.autograd.grad(output, [*inputs, module.weight, module.bias], grad.to(dtype))
        return [output, *grads, module.running_mean, module.running_var]

    for ours, theirs in zip(run(layer, torch.bfloat16), run(exact, torch.float64), strict=True):
        tolerance = 5e-3 if ours.dtype == torch.bfloat16 else 1e-3
        assert (ours.double() - theirs).norm() <= tolerance * theirs.norm()
    assert layer.num_batches_tracked == 1


@pytest.mark.parametrize(("headers", "builds"), [(True, True), (False, True), (True, False)])
def test_triton_is_used_only_where_it_can_build_its_launchers(headers, builds, tmp_path, monkeypatch):
    def start_driver():
        if not builds:
            raise subprocess.CalledProcessError(1, "gcc")

    if headers:
        (tmp_path / "Python.h").touch()
    monkeypatch.setattr(sysconfig, "get_path", lambda name: tmp_path)
    driver = SimpleNamespace(active=SimpleNamespace(get_current_target=start_driver))
    monkeypatch.setitem(sys.modules, "triton.runtime", SimpleNamespace(driver=driver))
    assert has_triton.__wrapped__() == (headers and builds)

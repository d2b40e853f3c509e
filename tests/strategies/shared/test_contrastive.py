"""SupCon and the strong augmentation that feeds it."""

import numpy as np
import pytest
import torch
from equations import supcon
from torchvision.transforms.v2 import RandomResizedCrop
from torchvision.transforms.v2 import functional as V

from cl_sweeps.strategies.shared.contrastive import supervised_contrastive
from cl_sweeps.strategies.shared.strong_augment import apply_views, draw_views


@pytest.mark.parametrize("temperature", [0.1, 5.0])
def test_supcon_matches_its_equation(temperature):
    heads = torch.randn(2, 10, 3, generator=torch.Generator().manual_seed(0), dtype=torch.float64).requires_grad_()
    labels = torch.tensor([0, 1, 1, 2, 0] * 2)
    expected = sum(supcon(head, labels, temperature) for head in heads) / 2
    found = supervised_contrastive(heads, labels, temperature)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(torch.autograd.grad(found, heads), torch.autograd.grad(expected, heads))


@pytest.mark.parametrize("shape", [(3, 16, 16), (1, 14, 10), (3, 4, 40)])
def test_views_match_torchvision(shape):
    images = torch.rand(40, *shape, generator=torch.Generator().manual_seed(0))
    views = draw_views(len(images), *shape[1:], np.random.default_rng(0), flip=True)
    for image, view, found in zip(images, views, apply_views(images, torch.tensor(views).float()), strict=True):
        image = V.resized_crop(image, *view[:4].astype(int).tolist(), size=list(shape[1:]))
        image = V.horizontal_flip(image) if view[4] else image
        adjustments = (V.adjust_brightness, V.adjust_contrast, V.adjust_saturation, V.adjust_hue)
        for adjust, factor in zip(adjustments, view[5:].tolist(), strict=True):
            image = adjust(image, factor)
        torch.testing.assert_close(found, image, atol=2e-5, rtol=0)


def test_views_are_drawn_as_torchvision_draws_them():
    views = draw_views(20_000, 32, 32, np.random.default_rng(0), flip=True)
    torch.manual_seed(0)
    crops = [RandomResizedCrop(32, scale=(0.2, 1)).make_params([torch.empty(3, 32, 32)]) for _ in range(1500)]
    expected = np.array([[crop[name] for name in ("top", "left", "height", "width")] for crop in crops])
    assert views[:, :4].mean(axis=0) == pytest.approx(expected.mean(axis=0), abs=0.4)
    flipped, jittered, grey = views[:, 4].mean(), (views[:, 5] != 1).mean(), (views[:, 7] == 0).mean()
    assert (flipped, jittered, grey) == pytest.approx((0.5, 0.8, 0.2), abs=0.015)


def test_strong_views_do_not_flip_where_the_benchmark_does_not():
    assert not draw_views(100, 32, 32, np.random.default_rng(0), flip=False)[:, 4].any()

import pytest
import torch

from cl_sweeps.backbones.head import head


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_head_minds_neither_the_scale_of_features_nor_the_batch(scale):
    network, features = head(shape=(1, 1, 32), classes=3, width=8), torch.randn(5, 32, 1, 1)
    torch.testing.assert_close(network(scale * features[:1]), network(features)[:1])


def test_features_that_are_all_zero_stay_finite():
    assert head(shape=(1, 1, 32), classes=3, width=8)(torch.zeros(2, 32, 1, 1)).isfinite().all()

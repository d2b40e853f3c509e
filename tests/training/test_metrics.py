import numpy as np
import pytest

from cl_sweeps import metrics


def test_balanced_accuracy_shows_a_class_that_is_never_predicted():
    labels = np.repeat([0, 1], [95, 5])
    logits = np.tile([1.0, 0.0, 0.0], (100, 1))
    scores = metrics.score(logits, labels, [slice(0, 2)], [slice(0, 2), slice(2, 3)])
    assert scores["seen_accuracy"] == pytest.approx(95)
    assert scores["balanced_accuracy"] == pytest.approx(50)
    assert scores["test_counts"] == [95, 5]

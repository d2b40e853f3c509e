"""Paired tests, and their adjustment."""

import numpy as np
import pytest

from cl_sweeps.report import statistics


def test_paired_test_matches_a_hand_worked_case():
    # Gaps 1, 2, 3: mean 2, deviation 1, t = 2√3. With 2 degrees of freedom p = 1 − t / √(2 + t²), and t(.975) = 4.3027.
    found = statistics.paired({1: 11, 2: 22, 3: 33, 4: 99}, {3: 30, 2: 20, 1: 10, 5: 0})
    assert (found.seeds, found.mean) == (3, 2)
    assert found.p == pytest.approx(1 - (12 / 14) ** 0.5)
    assert found.interval == pytest.approx((2 - 4.3027 / 3**0.5, 2 + 4.3027 / 3**0.5), abs=1e-4)


def test_adjustment_matches_a_hand_worked_case():
    zero = dict.fromkeys(range(3), 0)
    found = statistics.compare([(dict(enumerate([gap - 1, gap, gap + 1])), zero) for gap in (-10, 3, 1)])
    p = [1 - (3 * gap**2 / (2 + 3 * gap**2)) ** 0.5 for gap in (10, 3, 1)]  # 0.0033, 0.0351, 0.2254
    assert [difference.adjusted for difference in found] == pytest.approx([3 * p[0], 3 / 2 * p[1], p[2]])
    assert [difference.verdict for difference in found] == ["lower", "not significant", "not significant"]


@pytest.mark.parametrize(
    ("first", "verdict"),
    [
        ({0: 0.1 + 0.2, 1: 5 + 1e-14, 2: 7 + 1e-14}, "identical"),
        ({0: 1.3, 1: 6, 2: 8}, "no spread to test"),
        ({0: 90}, "too few seeds"),
        ({9: 90}, "too few seeds"),
    ],
)
def test_degenerate_gaps_are_never_significant(first, verdict):
    assert statistics.compare([(first, {0: 0.3, 1: 5, 2: 7})])[0].verdict == verdict


def test_equal_conditions_rarely_give_any_finding():
    noise = np.random.default_rng(0).normal(50, 2, (150, 7, 3))
    studies = [statistics.compare([(dict(enumerate(x)), dict(enumerate(base))) for x in rest]) for base, *rest in noise]
    alarms = [any(difference.verdict != "not significant" for difference in study) for study in studies]
    assert np.mean(alarms) < 0.08

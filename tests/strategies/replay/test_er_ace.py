import copy

import pytest
from equations import assert_terms, cross_entropy
from helpers import learner_inside, planned_step


@pytest.mark.parametrize(
    ("task", "largest", "always_kept"), [(1, None, range(10)), (2, 5, range(5, 10)), (3, 9, [])], ids=str
)
def test_the_loss_is_its_equation(tiny, task, largest, always_kept):
    """On a batch of two classes. From task 2 it lacks the largest label met so far."""
    learner = learner_inside(task, *tiny, "method=er_ace", "precision=fp32", "tasks=[3,3,4]", "batch_size=4")
    steps = (planned_step(learner, position) for position in range(learner.steps_per_epoch))
    step = next(s for s in steps if len(labels := set(s.batch().labels.tolist())) == 2 and largest not in labels)
    student, stream, replay = copy.deepcopy(learner.network), step.batch("stream"), step.batch("replay")
    expected = {"ce": cross_entropy(student(stream.images), stream.labels, {*stream.labels.tolist(), *always_kept})}
    if task > 1:
        expected["replay_ce"] = cross_entropy(student(replay.images), replay.labels)
    assert_terms(step, student, expected)

import copy

import pytest
import torch
from equations import assert_terms, mean
from helpers import learner_inside, planned_step, same_state


@pytest.mark.parametrize(("buffer", "readout"), [(30, "nearest_mean"), (0, "linear")])
def test_the_loss_is_its_equation(tiny, buffer, readout):
    settings = ["method=icarl", "precision=fp32", "lambda=0.7", "tasks=[3,2,5]", f"buffer={buffer}"]
    learner = learner_inside(2, *tiny, *settings)
    step, student = planned_step(learner), copy.deepcopy(learner.network)
    batch, teacher = step.batch("stream"), learner.strategy["distill"].teacher
    assert not teacher.training and learner.settings.readout == readout
    assert len(learner.train_indices) == 40 + buffer and (batch.labels < 3).any() == (buffer > 0)
    new, old = student(batch.images).sigmoid(), teacher(batch.images).sigmoid()

    def binary(targets, columns):
        pairs = [(new[i, c], targets[i, c]) for i in range(len(new)) for c in columns]
        return mean(-y * p.log() - (1 - y) * (1 - p).log() for p, y in pairs) * len(columns) / 5

    expected = {"ce": binary(torch.eye(10)[batch.labels], [3, 4]), "distill": 0.7 * binary(old, [0, 1, 2])}
    assert_terms(step, student, expected)
    learner.end_task()
    assert same_state(teacher, learner.network)

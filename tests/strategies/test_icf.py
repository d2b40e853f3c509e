import pytest
import torch
from helpers import learner_inside, planned_step, same_state, train

from cl_sweeps.errors import TrainingError


@pytest.mark.parametrize(("margin", "spare_own"), [(None, False), (0.4, False), (None, True), (0.4, True)])
def test_the_loss_is_its_equation(tiny, margin, spare_own):
    variant = [f"strategies.icf.margin={margin or 'null'}", f"strategies.icf.spare_own={spare_own}"]
    learner = learner_inside(3, *tiny, "method=icf", "precision=fp32", *variant)
    step, icf = planned_step(learner), learner.strategy["icf"]
    output = step.forward()
    rows = []
    for feature, label in zip(output.features, output.labels, strict=True):
        apart = [
            (feature / feature.norm() - icf.centroids[c]).norm().item()
            for c in range(4)
            if not (spare_own and c == label)
        ]
        rows.append(-sum(min(distance, margin or 2) for distance in apart) / 4)
    assert (output.labels < 4).any()
    assert icf.terms(learner)["icf"].loss(step).item() == pytest.approx(sum(rows) / len(rows), abs=1e-5)

    step.losses["icf"] = torch.zeros(())
    replayed = [value for value, label in zip(rows, output.labels, strict=True) if label < 4]
    assert icf.probe(step)["icf_replayed"].item() == pytest.approx(sum(replayed) / len(replayed), abs=1e-5)


def unit_mean(learner, indices):
    mean = sum(feature / feature.norm() for feature in learner.features(indices))
    return mean / mean.norm()


def test_centroids_come_from_all_of_a_class_and_are_never_refreshed(tiny):
    learner = train(*tiny, "method=icf", "precision=fp32").learner
    centroids, images = learner.strategy["icf"].centroids, learner.task.train
    torch.testing.assert_close(centroids[9], unit_mean(learner, images[learner.scenario.labels[images] == 9]))
    assert torch.equal(
        centroids[:2], learner_inside(2, *tiny, "method=icf", "precision=fp32").strategy["icf"].centroids[:2]
    )


def test_refreshed_centroids_come_from_the_memory(tiny):
    learner = train(*tiny, "method=icf", "precision=fp32", "strategies.icf.refresh=true").learner
    items = learner.memory.items
    torch.testing.assert_close(
        learner.strategy["icf"].centroids[0], unit_mean(learner, items[learner.scenario.labels[items] == 0])
    )


def test_the_papers_invariants_are_checked(tiny):
    loop = train(*tiny, "method=icf")
    assert loop.progress.checks == ["memory_quota", "only_task_and_memory_images", "unit_centroids"]
    assert all(0 < task["centroid_drift"] < 2 for task in loop.progress.diagnostics[1:])
    loop.learner.strategy["icf"].centroids[3] = 0
    with pytest.raises(TrainingError, match="unit length"):
        loop.learner.strategy["icf"].check(loop.learner)


@pytest.mark.parametrize(
    ("with_icf", "base"), [("method=icf_only", "method=finetune"), ("method=er addon=icf", "method=er")]
)
def test_weight_zero_is_the_base_method(tiny, with_icf, base):
    base = train(*tiny, base).learner.network
    assert same_state(train(*tiny, *with_icf.split(), "lambda=0").learner.network, base)
    assert not same_state(train(*tiny, *with_icf.split(), "lambda=1").learner.network, base)

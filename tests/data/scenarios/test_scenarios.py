"""How a data set becomes tasks."""

import numpy as np
import pytest
from commands import composer, make_job
from helpers import make_learner
from sample_data import noise

from cl_sweeps.config.presets import make_settings
from cl_sweeps.data.images import Images
from cl_sweeps.data.scenarios.scenario import make_scenario
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Stream
from cl_sweeps.sweep import work
from cl_sweeps.training.optimizers import learning_rates


def settings(*overrides):
    return make_settings(composer().compose(list(overrides)), "fp32")[0]


def labelled(train_counts, test_count=2):
    classes = np.arange(len(train_counts))
    train = np.random.default_rng(0).permutation(classes.repeat(train_counts))
    labels = np.concatenate([train, classes.repeat(test_count)])
    return Images(np.zeros((len(labels), 1, 1, 1), dtype=np.uint8), labels, len(train), [f"c{i}" for i in classes])


def scenario(images, *overrides, **changes):
    return make_scenario(images, Stream(**settings(*overrides).stream.model_dump() | changes))


@pytest.mark.parametrize(("tasks", "sizes"), [(5, [2] * 5), (3, [4, 3, 3]), ([5, 1, 4], [5, 1, 4]), (1, [10])])
@pytest.mark.parametrize("order", [None, 7, [3, 1, 4, 0, 5, 9, 2, 6, 8, 7]])
def test_tasks_hold_their_classes_in_the_order_asked_for(tasks, sizes, order):
    images = labelled(range(3, 13))
    made = scenario(images, tasks=tasks, class_order=order)
    assert [made.classes[label] for label in made.labels] == [images.classes[label] for label in images.labels]
    assert (made.classes == images.classes) == (order is None)
    assert not isinstance(order, list) or made.classes == [f"c{i}" for i in order]
    assert [task.current.stop - task.current.start for task in made.tasks] == sizes
    assert all(set(made.labels[task.train]) == set(range(10)[task.current]) for task in made.tasks)
    assert sorted(np.concatenate([task.train for task in made.tasks])) == list(range(images.train_count))


@pytest.mark.parametrize("test_count", [0, 2])
@pytest.mark.parametrize("stream", [[], ["benchmark=gcil_uniform", "benchmark.gcil.phase_size=30", "tasks=2"]])
def test_held_out_images_are_never_trained_on(test_count, stream):
    images = labelled([3, 4, 50, 9, 20], test_count)
    made = scenario(images, *stream, validation=0.25)
    parts = [*(task.train for task in made.tasks), *made.held_out.values()]
    assert len(np.unique(np.concatenate(parts))) == sum(map(len, parts))
    assert all(set(made.labels[indices]) == set(range(5)) for indices in made.held_out.values())
    assert np.array_equal(made.held_out["test"], scenario(images, *stream).held_out["test"])
    other = scenario(images, *stream, validation=0.25, split_seed=1)
    assert not np.array_equal(made.held_out["validation"], other.held_out["validation"])


def test_no_planned_batch_holds_a_validation_image(tiny):
    learner = make_learner(*tiny, "method=er", "validation=0.2")
    learner.begin_task()
    planned = [values for name, values in learner.make_plan(0).columns.items() if name.endswith(".index")]
    assert len(planned) == 2
    assert not any(np.isin(values, learner.scenario.held_out["validation"]).any() for values in planned)


@pytest.mark.parametrize(
    ("counts", "changes", "message"),
    [
        ([5] * 4, {"tasks": 5}, "at most tasks=4"),
        ([5] * 4, {"tasks": [2, 3]}, "adds up to 5"),
        ([5] * 4, {"tasks": 2, "class_order": [0, 1, 1, 2]}, "each class from 0 to 3 once"),
        ([5, 1], {"tasks": 2, "validation": 0.1}, "'c1' has too few images"),
        ([5, 0], {"tasks": 2}, "'c1' has no training images"),
    ],
)
def test_impossible_splits_are_named(counts, changes, message):
    with pytest.raises(SettingError, match=message):
        scenario(labelled(counts), **changes)


@pytest.mark.parametrize("weighting", ["uniform", "longtail"])
def test_gcil_follows_its_rules(weighting):
    images = labelled([500] * 100)
    made = scenario(images, f"benchmark=gcil_{weighting}")
    used = np.concatenate([task.train for task in made.tasks])
    assert len(made.tasks) == 20
    assert len(np.unique(used)) == len(used)
    seen, appearances = set(), 0
    for task in made.tasks:
        present = set(made.labels[task.train].tolist())
        assert 1 <= len(present) <= 50
        assert present - seen == set(range(100)[task.current])
        so_far = np.bincount(made.labels[np.concatenate([t.train for t in made.tasks[: task.number]])], minlength=100)
        assert len(task.train) == 1000 or (len(task.train) < 1000 and so_far[list(present)].max() == 500)
        seen, appearances = seen | present, appearances + len(present)
        assert [test_set.classes for test_set in task.test_sets] == [
            earlier.seen for earlier in made.tasks[: task.number]
        ]
    assert appearances > len(seen)


@pytest.mark.parametrize(("weighting", "base"), [("uniform", 1), ("longtail", 0.984)])
def test_gcil_weights_classes_by_their_original_label(weighting, base):
    images = labelled([3000] * 100)
    made = scenario(images, f"benchmark=gcil_{weighting}", "benchmark.gcil.phase_size=3000", "tasks=3")
    for task in made.tasks:
        classes, counts = np.unique(images.labels[task.train], return_counts=True)
        expected = counts.sum() * base**classes / (base**classes).sum()
        assert (np.abs(counts - expected) < 4 * np.sqrt(expected)).all()


def test_every_method_and_seed_gets_the_same_gcil_stream(tiny, tmp_path):
    np.savez(tmp_path / "cifar.npz", x=noise(600, 32, 32, 3), y=np.arange(600) % 100)
    common = [*tiny, "benchmark=gcil_longtail", f"data.path={tmp_path / 'cifar.npz'}", "backbone=convnet", "tasks=3"]
    common += ["benchmark.gcil.phase_size=40", "benchmark.gcil.max_classes=8"]

    def stream(*overrides):
        return [task.train.tolist() for task in work.build(make_job(*common, *overrides)).scenario.tasks]

    first = stream("method=finetune")
    assert stream("method=er", "seed=1") == stream("method=ider", "buffer=7") == first
    assert stream("method=joint") == [[index for phase in first for index in phase]]
    assert stream("benchmark.gcil.seed=1") != first


@pytest.mark.parametrize(
    ("benchmark", "backbone", "protocol"),
    [
        ("cifar100", "resnet", (10, 50, 32, 0.03, False)),
        ("tinyimagenet", "resnet", (10, 50, 32, 0.03, False)),
        ("mnist", "mlp", (5, 1, 10, 0.03, False)),
        ("fashion_mnist", "mlp", (5, 1, 10, 0.03, False)),
        ("gcil_uniform", "resnet", (20, 100, 32, 0.1, True)),
        ("gcil_longtail", "resnet", (20, 100, 32, 0.1, True)),
    ],
)
def test_protocols(benchmark, backbone, protocol):
    made = settings(f"benchmark={benchmark}")
    assert made.backbone["_target_"].endswith(backbone)
    assert (made.stream.tasks, made.epochs, made.batch_size, made.lr, made.drop_last) == protocol


def test_the_cifar100_rate_falls_after_epochs_35_and_45():
    made = settings("benchmark=cifar100", "lr=1")
    rates = np.array([learning_rates(made, epoch, 157) for epoch in range(50)])
    assert np.allclose(rates, np.repeat([1, 0.1, 0.01], [35, 10, 5])[:, None])

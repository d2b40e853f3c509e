"""Permuted and rotated streams, against the images that a plain loop would show."""

import numpy as np
import pytest
import torch
from commands import job_list, make_job
from helpers import make_learner, train
from PIL import Image
from sample_data import load, noise, stream
from torchvision.transforms.functional import rotate

from cl_sweeps.data.bank import ImageBank
from cl_sweeps.data.scenarios.scenario import make_scenario
from cl_sweeps.errors import SettingError
from cl_sweeps.seeds import generator
from cl_sweeps.settings import MadeDomains, Transform

PLAIN = Transform(mean=None, std=None, pad=0, flip=False, standardise=False)


def made(tmp_path, kind, shape=(16, 16, 1), seed=3, **changes):
    images = noise(30, *shape)
    np.savez(tmp_path / "data.npz", x=images, y=np.arange(30) % 3)
    data = load(tmp_path / "data.npz")
    settings = stream(**{"tasks": 3, "scenario": "domains", "domains": MadeDomains(kind=kind, seed=seed)} | changes)
    scenario = make_scenario(data, settings)
    return images, scenario, ImageBank.of(data, scenario, PLAIN, torch.device("cpu"))


@pytest.mark.parametrize("shape", [(16, 16, 1), (16, 22, 3)])
@pytest.mark.parametrize("kind", ["permuted", "rotated"])
def test_each_index_shows_its_image_in_its_domain(tmp_path, kind, shape):
    images, scenario, bank = made(tmp_path, kind, shape)

    def shown(index):
        image, rng = images[index % 30], generator(3, kind, index // 30 + 1)
        if kind == "permuted":
            return image.reshape(-1, shape[2])[rng.permutation(shape[0] * shape[1])].reshape(shape)
        return np.asarray(rotate(Image.fromarray(image.squeeze()), rng.uniform(0, 180))).reshape(shape)

    mixed = np.random.default_rng(0).permutation(90)
    assert np.array_equal(bank.take(torch.from_numpy(mixed)), [shown(index) for index in mixed])
    taken = bank.take(torch.from_numpy(mixed))
    assert torch.equal(bank.inputs(taken, None), bank.augmenter.apply(taken, None))
    assert np.array_equal(scenario.labels[mixed], mixed % 3) and len(bank.pixels) == 30


def test_all_tasks_have_the_same_images_and_none_that_is_held_out(tmp_path):
    _, scenario, _ = made(tmp_path, "permuted", validation=0.25)
    first = scenario.tasks[0]
    assert sorted([*first.train, *first.held_out("test"), *first.held_out("validation")]) == list(range(30))
    assert scenario.paired and [task.current for task in scenario.tasks] == [slice(0, 3), slice(3, 3), slice(3, 3)]
    for position, task in enumerate(scenario.tasks):
        assert np.array_equal(task.train, first.train + 30 * position) and len(task.test_sets) == position + 1
        assert np.array_equal(task.test_sets[-1].images["test"], first.held_out("test") + 30 * position)


def test_domains_follow_their_own_seed_and_their_order(tmp_path):
    three = made(tmp_path, "rotated")[1]
    assert made(tmp_path, "rotated", tasks=5)[1].domains[:3] == three.domains
    assert made(tmp_path, "rotated", seed=4)[1].domains != three.domains
    reordered = made(tmp_path, "rotated", domain_order=[2, 0, 1])[1]
    assert reordered.domains[0] == three.domains[2] and np.array_equal(reordered.tasks[0].train, three.tasks[2].train)


def test_the_stream_may_follow_the_runs_seed(tiny):
    jobs = job_list(*tiny, "benchmark=quick_domains", "method=er", "benchmark.domains.seed=${seed}", "seed=1,2").jobs
    assert [job.settings.stream.domains.seed for job in jobs] == [1, 2] and jobs[0].condition == jobs[1].condition


def test_the_memory_keeps_images_as_they_were_shown(tiny):
    learner = train(*tiny, "benchmark=quick_domains", "method=er", "epochs=1").learner
    assert all(np.isin(learner.memory.items, task.train).any() for task in learner.scenario.tasks)


def test_joint_training_has_every_domain_in_one_task(tiny):
    (task,) = make_learner(*tiny, "benchmark=quick_domains", "method=joint").scenario.tasks
    assert (len(task.train), len(task.test_sets), task.seen) == (600, 3, slice(0, 10))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("scenario=classes", "Use scenario=domains"),
        ("tasks=[5,5]", "Give a number"),
        ("domain_order=[0,1]", "each domain from 0 to 2"),
        ("domain_order=[a,b,c]", "each domain from 0 to 2"),
        ("++benchmark.gcil={weighting:uniform,phase_size:30,max_classes:4,seed:1}", "benchmark.gcil"),
    ],
)
def test_settings_that_do_not_suit_made_domains_are_refused(tiny, setting, message):
    with pytest.raises(SettingError, match=message):
        make_job(*tiny, "benchmark=quick_domains", "method=er", setting)


@pytest.mark.parametrize(("benchmark", "setting"), [("quick_domains", "class_order"), ("quick", "domain_order")])
def test_the_other_scenarios_order_is_reported_and_names_no_run(tiny, benchmark, setting):
    listed = job_list(*tiny, f"benchmark={benchmark}", "method=er", f"{setting}=null,7")
    assert len(listed.jobs) == 1 and [name.split()[0] for name in listed.ignored if "order" in name] == [setting]

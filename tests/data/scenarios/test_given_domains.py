"""A user's own domains, from folders, tables and arrays to tasks."""

import numpy as np
import pytest
from commands import job_list, make_job
from helpers import train
from sample_data import load, noise, write_classes

from cl_sweeps.data import cache
from cl_sweeps.data.scenarios.scenario import make_scenario
from cl_sweeps.errors import SettingError

DOMAINS = ["art", "photo", "sketch"]
OWN = ["benchmark=custom", "scenario=domains", "method=er", "device=cpu"]


def read(path, **more):
    return load(path, scenario="domains", **more)


def write_domains(root, pattern="{domain}", domains=DOMAINS, seed=0, **options):
    """Returns each image's domain, by the image's bytes."""
    return {
        image.tobytes(): domain
        for number, domain in enumerate(domains)
        for image in write_classes(root / pattern.format(domain=domain), seed=seed + number, **options)
    }


def domains_of(data, rows=slice(None)):
    return {
        image.tobytes(): data.domain_names[d] for image, d in zip(data.pixels[rows], data.domains[rows], strict=True)
    }


def dealt(path, *settings):
    job = make_job(*OWN, f"data.path={path}", *settings)
    data = cache.load(job.source)
    return data, make_scenario(data, job.settings.stream)


@pytest.fixture
def arrays(tmp_path):
    """Three domains of two classes, with ten images of each and no split."""
    np.savez(path := tmp_path / "all.npz", x=noise(60, 16, 16), y=np.arange(60) % 2, domain=np.repeat(DOMAINS, 20))
    return path


# Folders and tables


@pytest.mark.parametrize("pattern", ["{domain}", "pacs/kfold/{domain}", "{domain}/images"])
def test_domains_without_a_split(tmp_path, pattern):
    written = write_domains(tmp_path, pattern)
    data = read(tmp_path)
    assert (data.classes, data.domain_names, data.test_count) == (["cat", "dog"], DOMAINS, 0)
    assert domains_of(data) == written


@pytest.mark.parametrize("pattern", ["SPLIT/{domain}", "{domain}/SPLIT"])
@pytest.mark.parametrize("tested", [DOMAINS, ["night"], ["photo", "night"]])
def test_splits_above_or_below_the_domains(tmp_path, pattern, tested):
    training = write_domains(tmp_path, pattern.replace("SPLIT", "train"))
    test = write_domains(tmp_path, pattern.replace("SPLIT", "test"), tested, seed=10)
    data, scenario = dealt(tmp_path)
    assert (domains_of(data, slice(18)), domains_of(data, slice(18, None))) == (training, test)
    assert (scenario.domains, set(scenario.test_domains), scenario.paired) == (DOMAINS, set(tested), tested == DOMAINS)
    assert [len(task.test_sets) for task in scenario.tasks] == ([1, 2, 3] if scenario.paired else [len(tested)] * 3)
    for name, test_set in zip(scenario.test_domains, scenario.tasks[-1].test_sets, strict=True):
        assert list(domains_of(data, test_set.images["test"]).values()) == [name] * 6


def test_domainnets_lists_give_the_split_and_train_is_one_of_its_classes(tmp_path):
    write_domains(tmp_path, names=("bus", "train"))
    for domain in DOMAINS:
        for split, numbers in (("train", (0, 1)), ("test", (2,))):
            rows = [
                f"{domain}/{name}/{i}.png {label}\n" for label, name in enumerate(("bus", "train")) for i in numbers
            ]
            (tmp_path / f"{domain}_{split}.txt").write_text("".join(rows))
    data = read(tmp_path)
    assert (data.classes, data.domain_names, data.train_count, data.test_count) == (["bus", "train"], DOMAINS, 12, 6)


def test_a_domain_may_lack_a_class_or_spell_it_in_another_case(tmp_path):
    write_classes(tmp_path / "art", ("cat", "dog"))
    write_classes(tmp_path / "photo", ("Dog", "horse"), seed=1)
    data, scenario = dealt(tmp_path)
    assert data.classes == ["cat", "dog", "horse"]
    assert [set(scenario.labels[task.train]) for task in scenario.tasks] == [{0, 1}, {1, 2}]


def test_classes_may_lie_above_the_domains(tmp_path):
    write_domains(tmp_path, domains=["cat", "dog"], names=DOMAINS)
    data = read(tmp_path, class_depth=1)
    assert (data.classes, data.domain_names) == (["cat", "dog"], DOMAINS)


def test_a_table_may_give_the_domains(tmp_path):
    images = write_classes(tmp_path, ["images"], count=12)
    rows = [f"{i}.png,{'ab'[i % 2]},{DOMAINS[i // 4] if i else 'Art'}\n" for i in range(12)]
    (tmp_path / "labels.csv").write_text("".join(["image,label,Domain\n", *rows]))
    data = read(tmp_path)
    assert data.classes == ["a", "b"] and "scenario=domains would" in " ".join(load(tmp_path).notes)
    assert domains_of(data) == {image.tobytes(): DOMAINS[i // 4] for i, image in enumerate(images)}


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ({"": ("cat", "dog")}, "no class folders inside domain folders"),
        ({"cat": ("tabby", "manx"), "dog": ("pug", "husky")}, "share none of the classes"),
        ({"art": ("cat", "dog"), "photo/train": ("cat", "dog"), "photo/test": ("cat", "dog")}, "also art/cat"),
        ({"art": ("cat", "dog"), "photo": ("cat", "dog", "test")}, "named like a split"),
        ({f"{name}_train": ("cat", "dog") for name in DOMAINS}, "both a domain and a split"),
    ],
)
def test_folders_that_are_no_domains_are_refused(tmp_path, folders, message):
    for folder, names in folders.items():
        write_classes(tmp_path / folder, names)
    with pytest.raises(SettingError, match=message):
        read(tmp_path)


@pytest.mark.parametrize("depth", [None, 2, 3])
def test_a_folder_of_all_images_beside_the_splits_is_refused_at_any_class_depth(tmp_path, depth):
    for split in ("train", "crossval", "test", "full"):
        write_domains(tmp_path, "{domain}/" + split)
    with pytest.raises(SettingError, match="also art/full, photo/full, sketch/full"):
        read(tmp_path, class_depth=depth)


def test_crossval_is_the_validation_split(tmp_path):
    for split in ("train", "crossval", "test"):
        write_domains(tmp_path, "{domain}/" + split)
    assert read(tmp_path).validation_count == 18


@pytest.mark.parametrize(("flat", "other"), [("test", "train"), ("train", "test")])
def test_a_split_without_domain_folders_is_one_domain(tmp_path, flat, other):
    written = write_domains(tmp_path, other + "/{domain}") | write_domains(tmp_path, domains=[flat], seed=9)
    data = read(tmp_path)
    assert domains_of(data) == written and data.classes == ["cat", "dog"] and data.test_count


def test_a_continued_runs_domains_may_have_one_class(tmp_path):
    write_domains(tmp_path, names=["cat"])
    data = read(tmp_path, continues=True)
    assert (data.classes, data.domain_names) == (["cat"], DOMAINS)


# Arrays


def test_numbered_domains_with_names_and_unlabelled_images(tmp_path):
    images, labels, domains = noise(12, 16, 16), np.array([0, 1, 2, -1] * 3), np.repeat([2, 0, 1], 4)
    split = {"x": images, "y": labels, "d": domains}
    keys = {f"{key}_{name}": array for key, array in split.items() for name in ("train", "test")}
    np.savez(tmp_path / "two.npz", **keys, domain_names=DOMAINS)
    np.savez(tmp_path / "one.npz", **split, domain_names=DOMAINS, split=["test"] * 4 + ["train"] * 8)
    expected = {image.tobytes(): DOMAINS[d] for image, d, y in zip(images, domains, labels, strict=True) if y >= 0}
    assert domains_of(read(tmp_path / "two.npz")) == domains_of(read(tmp_path / "one.npz")) == expected


def test_domains_and_their_names_count_in_the_digest_only_under_this_scenario(tmp_path):
    images = {"x": noise(8, 16, 16), "y": np.arange(8) % 2}
    columns = [np.repeat(["a", "b"], 4), np.repeat(["a", "c"], 4), np.repeat(["b", "a"], 4)]
    for number, column in enumerate(columns):
        np.savez(tmp_path / f"{number}.npz", **images, domain=column)
    np.savez(tmp_path / "plain.npz", **images)
    assert len({read(tmp_path / f"{number}.npz").digest for number in range(3)}) == 3
    assert load(tmp_path / "0.npz").digest == load(tmp_path / "plain.npz").digest
    with pytest.raises(SettingError, match="needs one array, such as domain,"):
        read(tmp_path / "plain.npz")


# Tasks


def test_each_domain_holds_out_a_share_of_each_class_whatever_the_order(arrays):
    data, scenario = dealt(arrays, "validation=0.25")
    _, reordered = dealt(arrays, "validation=0.25", "domain_order=[sketch,art,photo]")
    assert reordered.domains == reordered.test_domains == ["sketch", "art", "photo"]
    assert np.array_equal(reordered.tasks[1].train, scenario.tasks[0].train)
    for number, task in enumerate(scenario.tasks):
        parts = [task.train, *task.test_sets[-1].images.values()]
        assert [np.bincount(data.labels[part]).tolist() for part in parts] == [[6, 6], [2, 2], [2, 2]]
        assert sorted(np.concatenate(parts)) == list(range(20 * number, 20 * number + 20))


def test_domains_that_the_order_leaves_out_are_tested_whole_and_never_tuned_on(arrays):
    _, scenario = dealt(arrays, "domain_order=[2,0]", "validation=0.2")
    assert (scenario.domains, scenario.test_domains) == (["sketch", "art"], ["photo"])
    assert scenario.held_out["test"].tolist() == list(range(20, 40))
    others = np.concatenate([scenario.held_out["validation"], *(task.train for task in scenario.tasks)])
    assert sorted(others) == [*range(20), *range(40, 60)]


def test_tasks_takes_the_first_domains_and_a_scale_keeps_a_share_of_each(arrays):
    _, scenario = dealt(arrays, "tasks=2", "scale=small")
    assert scenario.domains == scenario.test_domains == DOMAINS[:2]
    assert [np.bincount(scenario.labels[task.train]).tolist() for task in scenario.tasks] == [[2, 2], [2, 2]]


def test_domains_that_are_named_by_numbers_are_listed_by_name(tmp_path):
    np.savez(path := tmp_path / "a.npz", x=noise(12, 16, 16), y=np.arange(12) % 2, domain=np.repeat([1, 2, 3], 4))
    assert dealt(path, "domain_order=[2,1]")[1].domains == ["2", "1"]
    with pytest.raises(SettingError, match="no domain '0'"):
        dealt(path, "domain_order=[0,1]")


def test_an_arrays_domains_match_in_any_case(tmp_path):
    np.savez(path := tmp_path / "a.npz", x=noise(4, 16, 16), y=[0, 1, 0, 1], domain=["Art", "art", "photo", "photo"])
    assert read(path).domain_names == ["art", "photo"]


def test_one_order_has_one_name(arrays):
    assert len(job_list(*OWN, f"data.path={arrays}", "domain_order=null,[0,1,2],[art,photo,sketch]").jobs) == 1


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("tasks=5", "more than the 3 domains"),
        ("domain_order=[art,foto]", "Did you mean photo"),
        ("domain_order=[art,art]", "once"),
        ("domain_order=[0,3]", "no domain"),
        ("data.path=null", "has no domains"),
    ],
)
def test_settings_that_do_not_suit_the_domains_are_refused(arrays, setting, message):
    with pytest.raises(SettingError, match=message):
        make_job(*OWN, *([] if "path" in setting else [f"data.path={arrays}"]), setting)


def test_a_class_that_only_test_domains_have_is_refused(tmp_path):
    write_classes(tmp_path / "art", ("cat", "dog"))
    write_classes(tmp_path / "photo", ("dog", "horse"), seed=1)
    with pytest.raises(SettingError, match="'horse' has no images in the domains that are trained on"):
        dealt(tmp_path, "domain_order=[art]")


def test_folders_train_on_an_encoders_features(tmp_path, small_encoder):
    write_domains(tmp_path)
    loop = train(*OWN, f"data.path={tmp_path}", *small_encoder, "epochs=1", "domain_order=[art,photo]")
    assert [len(scores["linear"]["accuracies"]) for scores in loop.progress.scores["test"]] == [1, 1]
    assert len(loop.final["test"].labels) == 6

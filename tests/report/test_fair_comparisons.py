"""Over random stores: compared conditions differ only in what their labels show, and an add-on that is off gains 0.

The jobs are real. Their scores are made up, as a function of what would train.
"""

import json
import random
import zlib
from dataclasses import replace

import pytest
from commands import composer
from records import finished, save, sections_of, table

from cl_sweeps.config.composer import Composer
from cl_sweeps.config.presets import make_settings
from cl_sweeps.config.request import Request
from cl_sweeps.report.options import Options
from cl_sweeps.report.tables import Tables
from cl_sweeps.settings import as_typed
from cl_sweeps.sweep.hardware import Hardware
from cl_sweeps.sweep.jobs import JobList

METHODS = ("er", "der", "derpp", "replay", "lwf")
DEPARTURES = (
    "lr=0.02",
    "lr=0.02,0.3",
    "epochs=3",
    "batch_size=8",
    "replay_size=4",
    "buffer=50,200",
    "optimizer.name=adam",
    "optimizer.clip=1",
    "memory=balanced",
    "backbone.width=8",
    "backbone=mlp",
    "tasks=2",
    "class_order=${seed}",
    "precision=bf16",
)
OWN_METHOD = """
defaults: [der, _self_]
method: {{lr: {lr}, lambda: {weight}}}
"""


def random_commands(rng):
    """Few methods and departures in a store, so that many of its conditions are nearly alike."""
    methods, departures = rng.sample(METHODS, 2), rng.sample(DEPARTURES, 3)
    for _ in range(4):
        chosen = rng.sample(methods, rng.choice([1, 1, 2]))
        words = [f"method={','.join(chosen)}"]
        words += {
            word.split("=")[0].split(".")[0]: word for word in rng.sample(departures, rng.choice([0, 1, 2]))
        }.values()
        addons = "none,icf" if {"lwf", "replay"} & {*chosen} else rng.choice(["none,icf", "icf", "none,ider", "ider"])
        if rng.random() < 0.7:
            words += [f"addon={addons}", "lambda=0,0.3"]
            if {*chosen} <= {"der", "derpp"} and rng.random() < 0.5:
                words.append("method.lambda=0.7")
        elif rng.random() < 0.7:
            words.append("lambda=0,0.7")
        yield words


def jobs_of(words, tiny, using=None):
    request = Request(using or composer(), [tiny[0], "device=cpu", "precision=fp32", *words, "seed=1,2"], multirun=True)
    return JobList(request.jobs, Hardware(None)).jobs


def is_switched_off(settings):
    return settings["addon"] != "none" and settings["lambda"] == 0


def made_up_accuracy(job):
    """Names are left out, and so is ICF's term at a weight of 0. IDER's are not built at all then."""
    trains = job.settings.plain()
    if is_switched_off(trains):
        trains["strategies"].pop("icf", None)
        if trains["method"] == "replay":  # it draws no batches of its own
            trains["replay_size"] = None
    parts = ["core", *(spec["_target_"] for spec in trains["strategies"].values())]
    trains |= {"method": None, "addon": None, "lambda": None, "code": [job.code[part] for part in parts]}
    return zlib.crc32(json.dumps(trains, sort_keys=True).encode()) % 10_000 / 100


def store(root, jobs):
    save(root, [finished(job.public(), made_up_accuracy(job)) for job in jobs])


def by_other_code(job, part):
    return replace(job, code=job.code | {part: "0ther"} if part in job.code else job.code)


def settings_from_label(label, using):
    """What a reader takes the label to mean: the settings that typing it would give."""
    first, *words = (word for word in label.split() if not word.startswith(("code=", "(older)")))
    method, _, addon = first.partition("+")
    typed = dict(word.split("=", 1) for word in words)
    choices = [f"method={method}", f"addon={addon or 'none'}"]
    choices += [
        f"{name}={typed.pop(name)}" for name in ("backbone", "buffer", "lambda", "method.lambda") if name in typed
    ]
    settings = shown_as_text(make_settings(using.compose(choices))[0].plain())
    settings |= {name if name in settings else f"strategies.{name}": value for name, value in typed.items()}
    if "replay_size" not in typed and settings["replay_size"] != "null":
        settings["replay_size"] = settings["batch_size"]
    return settings


def shown_as_text(settings):
    def text(value):
        return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")

    return {name: text(value) for name, value in as_typed(settings).items() if name != "seed"}


def true_settings(condition):
    settings = shown_as_text(condition.settings)
    orders = [result["settings"]["stream"]["class_order"] for result in condition.results]
    return settings | {"class_order": "${seed}"} if orders == [1, 2] else settings


def check_labels(one, other, using):
    real, read = (
        [true_settings(side) for side in (one, other)],
        [settings_from_label(side.label, using) for side in (one, other)],
    )
    for name in real[0] | real[1]:
        if real[0].get(name) != real[1].get(name):
            assert [side.get(name) for side in read] == [side.get(name) for side in real], (
                name,
                one.label,
                other.label,
            )
    codes = [side.results[0]["code"] for side in (one, other)]
    if any(codes[1].get(part, version) != version for part, version in codes[0].items()):
        assert "(older)" in one.label + other.label


def check_store(root, **options):
    """Returns how many pairs were of a switched-off add-on and its base."""
    (section,) = sections_of(root, **options)
    tables = Tables(section, Options(**options))
    switched_off = 0
    for (one, other), row in zip(tables.pairs, tables.one("comparisons").rows, strict=True):
        check_labels(one, other, composer())
        if "baseline" not in options and is_switched_off(one.settings) and other.settings["addon"] == "none":
            assert (row["gap"].values[""], row["verdict"]) == (0, "identical"), (one.label, other.label)
            switched_off += 1
    return switched_off


@pytest.mark.parametrize("seed", range(6))
def test_compared_conditions_differ_only_in_what_their_labels_show(tiny, tmp_path, seed):
    rng = random.Random(seed)
    commands = list(random_commands(rng))
    commands.append([commands[0][0], "addon=none,icf", "lambda=0"])
    jobs = [jobs_of(words, tiny) for words in commands]
    for found in jobs:
        store(tmp_path, found)
    present = table(tmp_path, "comparisons")
    for found in rng.sample(jobs, 2):
        part = rng.choice(["core", "icf", "dark_experience", "nearest_mean"])
        store(tmp_path, [by_other_code(job, part) for job in found])
    assert table(tmp_path, "comparisons") == present
    assert check_store(tmp_path) > 0
    check_store(tmp_path, older=True)
    check_store(tmp_path, baseline=jobs[0][0].settings.method)
    check_store(tmp_path, baseline=rng.choice(sections_of(tmp_path)[0].finished).label)


def test_an_edit_to_a_methods_file_is_not_taken_for_an_addons_effect(tiny, tmp_path):
    (path := tmp_path / "conf/method/mine.yaml").parent.mkdir(parents=True)
    for lr, weight, words in ((0.1, 0.2, []), (0.3, 0.4, ["addon=icf", "lambda=0"])):
        path.write_text(OWN_METHOD.format(lr=lr, weight=weight))
        store(tmp_path, jobs_of(["method=mine", *words], tiny, Composer(tmp_path / "conf")))
    assert not table(tmp_path, "comparisons")
    (row,) = table(tmp_path, "comparisons", baseline="mine")
    assert row["condition"] == "mine+icf lambda=0 buffer=200 lr=0.3 method.lambda=0.4"
    assert row["against"] == "mine lambda=0.2 buffer=200 lr=0.1"


def test_of_several_baselines_an_addon_meets_only_its_own_base(tiny, tmp_path):
    store(tmp_path, jobs_of(["method=der", "addon=none,icf", "lambda=0", "method.lambda=0.3,0.7"], tiny))
    assert [row["verdict"] for row in table(tmp_path, "comparisons", baseline="der")] == ["identical"] * 2


def test_a_switched_off_addon_really_trains_as_its_base(command, tmp_path, no_figures):
    assert command("method=der", "addon=none,icf,ider", "lambda=0", "seed=0,1", "-m")[0] == 0
    for name in ("comparisons", "ece_comparisons"):
        rows = table(tmp_path, name)
        assert [(row["gap"], row["verdict"]) for row in rows] == [("+0.0", "identical")] * 2
        assert all(row["against"].startswith("der lambda=0.3 ") for row in rows)

"""The user's YAML files, as people really write them, give the clean file's runs or a message with the cause."""

import pytest
from commands import job_list

from cl_sweeps.errors import SettingError

HEADER = "# @package _global_\n"
ADDON = (
    "addon:\n  lambda: 2\nstrategies:\n  mine:\n    _target_: cutmix\n    probability: 1\n    alpha: ${addon.lambda}\n"
)
STUDY = "grids:\n  - method: er\n    seed: '10,11'\n    lr: 0.001\n    optimizer.name: adam\n    tasks: [4, 6]\n"


@pytest.fixture
def jobs(tmp_path):
    def make(file, content, *settings):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_bytes(content if isinstance(content, bytes) else content.encode())
        return job_list("precision=fp32", *settings, config_dir=tmp_path).jobs

    return make


def names(jobs):
    return [job.name for job in jobs]


@pytest.mark.parametrize(
    "text",
    [
        ADDON,
        "---\n" + HEADER + ADDON,
        "# My add-on\n" + HEADER + ADDON,
        "# @author me and a colleague\n" + HEADER + ADDON,
        "# " + "long " * 200 + "\n" + HEADER + ADDON,
        "\ufeff" + HEADER + ADDON,
        "#@Package  _GLOBAL_  # so that it can add strategies\n" + ADDON,
        (HEADER + ADDON).replace("\n", "\r\n"),
        (HEADER + ADDON).replace("\n", "\r"),
        (HEADER + ADDON).replace("\n", "  \n\n").rstrip(),
    ],
    ids=range(10),
)
def test_variants_of_an_addon_file(jobs, text):
    (clean,) = jobs("addon/mine.yaml", HEADER + ADDON, "method=er", "addon=mine")
    assert clean.settings.strategies["mine"]["alpha"] == 2
    assert names(jobs("addon/mine.yaml", text, "method=er", "addon=mine")) == [clean.name]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff# My study\n---\n" + STUDY.replace("\n", "\r\n"),
        HEADER + STUDY,
        STUDY.replace("'10,11'", "[10, 11]"),
        STUDY.replace("'10,11'", "10, 11"),
        STUDY.replace("'10,11'", "range(10,12)"),
        STUDY.replace("'10,11'", "\n      - 10\n      - 11"),
        STUDY.replace("0.001", "1e-3"),
        STUDY.replace("optimizer.name: adam", "optimizer: {name: [adam]}"),
        STUDY.replace("[4, 6]", "[[4, 6]]"),
    ],
    ids=range(9),
)
def test_variants_of_a_study_file(jobs, text):
    clean = jobs("study/mine.yaml", STUDY, "study=mine")
    assert [(job.settings.seed, job.settings.stream.tasks) for job in clean] == [(10, [4, 6]), (11, [4, 6])]
    assert names(jobs("study/mine.yaml", text, "study=mine")) == names(clean)


METHOD = HEADER + "defaults: [er, _self_]\n"


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        (
            "experiment/mine.yaml",
            HEADER + "lamda: 5",
            "experiment/mine.yaml: there is no setting 'lamda'. Did you mean lambda",
        ),
        ("experiment/mine.yaml", "trainer: {max_epochs: 1}", "Did you mean epochs"),
        ("experiment/mine.yaml", "hydra: {job: {chdir: true}}", "hydra.job.chdir would have no effect"),
        ("experiment/mine.yaml", "strategies: {icf: {weight: 5}}", "no strategy uses it"),
        ("method/mine.yaml", METHOD + "method: {learning_rate: 0.1}", "method/mine.yaml.*Did you mean method.lr"),
        ("method/mine.yaml", METHOD + "method: {optimizer: {momentun: 0.9}}", "mean method.optimizer.momentum"),
        ("method/mine.yaml", METHOD + "method: {lr: {default: 0.1, cifar_10: 1}}", "Did you mean cifar10"),
        ("benchmark/mine.yaml", "defaults: [quick, _self_]\nepoch: 1", "benchmark/mine.yaml.*benchmark.epochs"),
        ("scale/mine.yaml", "defaults: [full, _self_]\nwidth: 1", "scale/mine.yaml.*'scale.width'"),
        ("addon/mine.yaml", ADDON.replace("strategies", "Strategies"), "mine.yaml.*Did you mean strategies"),
        ("addon/mine.yaml", "My add-on\n" + ADDON, "mine.yaml is not valid YAML.*line 2"),
        ("addon/mine.yaml", ADDON.replace("  ", "\t"), "mine.yaml is not valid YAML"),
        ("addon/mine.yaml", ADDON.encode("utf-16"), "mine.yaml is not UTF-8"),
        ("addon/mine.yml", ADDON, "name it addon/mine.yaml"),
        ("addon/mine.yaml", "", "adds nothing"),
        ("addon/mine.yaml", ADDON.replace("${addon.lambda}", "2"), "no strategy uses it"),
        ("addon/mine.yaml", ADDON.replace("${addon.lambda}", "${lambda}"), r"Write \$\{method.lambda\}"),
        ("addon/mine.yaml", ADDON.replace("mine:", "replay:"), "would replace strategies.replay"),
        ("study/mine.yaml", STUDY.replace("grids", "grid"), "study/mine.yaml.*Did you mean study.grids"),
        ("study/mine.yaml", STUDY.replace("method", "Method"), "Did you mean method"),
        ("study/mine.yaml", STUDY.replace(" er", " ER"), "Did you mean er"),
        ("study/mine.yaml", STUDY.replace("10,11", "10;11"), "cannot be read"),
        ("study/mine.yaml", STUDY + "    store: elsewhere", "holds for the whole sweep"),
        ("study/mine.yaml", "title: nothing yet", "has no grids"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_fault_in_a_file_is_named(jobs, file, text, cause):
    group = file.partition("/")[0]
    choice = "+experiment=mine" if group == "experiment" else f"{group}=mine"
    with pytest.raises(SettingError, match=cause):
        jobs(file, text, choice)


def test_an_experiment_can_hold_a_whole_sweep(jobs):
    text = (
        "defaults:\n  - override /method: derpp\nlambda: 5\nhydra: {mode: MULTIRUN, sweeper: {params: {seed: '1,2'}}}"
    )
    found = jobs("experiment/mine.yaml", text, "+experiment=mine")
    assert [(job.settings.seed, job.settings.strategies["dark"]["weight"]) for job in found] == [(1, 5), (2, 5)]


def test_a_grid_may_refer_to_its_own_seeds(jobs):
    found = jobs("study/mine.yaml", "grids:\n  - seed: [1, 2]\n    class_order: ${seed}", "study=mine")
    assert [job.settings.stream.class_order for job in found] == [1, 2]


def test_a_name_of_the_users_own_is_allowed_where_something_refers_to_it(jobs):
    (job,) = jobs("method/mine.yaml", METHOD + "method:\n  rate: 0.25\n  lr: ${method.rate}", "method=mine")
    assert job.settings.lr == 0.25


def test_an_argument_with_numbers_for_keys_is_no_table(jobs):
    text = ADDON + "    weights: {0: 1, 1: 2}\n    tuned: {default: {100: 1, 250: 2}}"
    (job,) = jobs("addon/mine.yaml", text, "method=er", "addon=mine")
    assert [job.settings.strategies["mine"][name] for name in ("weights", "tuned")] == [{0: 1, 1: 2}, 2]


def test_a_folder_does_not_hide_the_setting_of_its_name(jobs):
    (job,) = jobs("data/notes.yaml", "", "data.image_size=20", "report=false")
    assert job.source.image_size == 20


def test_a_value_that_a_higher_layer_hides_is_reported(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text("benchmark: {lr: 0.3}")
    listed = job_list("+experiment=mine", "method=er,best", config_dir=tmp_path)
    assert [job.settings.lr for job in listed.jobs] == [0.3, 0.1]
    assert listed.ignored == {"benchmark.lr": {"best": None}}


def test_an_experiment_may_be_written_as_a_command_is(jobs):
    text = "addon: icf\nlambda: 0.4\noptimizer.name: adam\nstrategies.dark.weight: 0.7"
    typed = job_list(
        "precision=fp32",
        "method=bfp,er",
        "addon=icf",
        "lambda=0.4",
        "optimizer.name=adam",
        "strategies.dark.weight=0.7",
    )
    assert names(jobs("experiment/mine.yaml", text, "+experiment=mine", "method=bfp,er")) == names(typed.jobs)
    with pytest.raises(SettingError, match="no method in this sweep has that strategy"):
        jobs("experiment/mine.yaml", text, "+experiment=mine", "method=er")


def test_a_table_is_read_by_a_benchmarks_own_name_and_by_the_buffer_alone(jobs):
    jobs("benchmark/mine.yaml", "defaults: [quick, _self_]", "benchmark=mine")
    text = HEADER + "method: {memory: reservoir, lr: {default: 0.2, mine: 0.3}, batch_size: {100: 8, 250: 16}}"
    found = jobs("method/mine.yaml", text, "method=mine", "benchmark=quick,mine")
    assert [(job.settings.lr, job.settings.batch_size) for job in found] == [(0.2, 16), (0.3, 16)]

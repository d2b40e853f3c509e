"""The paper's table, and the user's choices for it."""

import csv
import io

import pytest
from markdown_it import MarkdownIt
from records import findings_of, make_result, save, save_tuned, save_tuned_store, sections_of, seeds_of
from typesetting import compiled, needs_latex, pdf_text

from cl_sweeps.config.composer import CONF
from cl_sweeps.errors import SettingError
from cl_sweeps.report import write
from cl_sweeps.report.formats import comma_separated, markdown
from cl_sweeps.report.latex import latex
from cl_sweeps.report.names import shipped_names

ER, DERPP, IDER = [60, 61, 63], [70, 73, 72], [71, 72, 75]


def paper_table(root, choices=None):
    if choices is not None:
        (root / "paper.yaml").write_text(choices, encoding="utf-8")
    (table,) = findings_of(root).tables
    return table


def cells(table):
    """Each row's cells as Markdown has them, by its name."""
    lines = [line.strip("| ").split(" | ") for line in markdown(table).splitlines() if line.startswith("|")]
    return {name: rest for name, *rest in lines[2:]}


@pytest.fixture
def store(tmp_path):
    for benchmark, buffer in [("mnist", 200), ("mnist", 500), ("cifar10", 200)]:
        for method, scores in {"er": ER, "derpp": DERPP, "ider": IDER}.items():
            weight = {"lambda": None if method == "er" else buffer / 1000}
            save(tmp_path, seeds_of(method, scores, benchmark=benchmark, buffer=buffer, **weight))
    return tmp_path


@pytest.mark.parametrize("group", ["method", "addon", "benchmark"])
def test_all_that_ships_has_a_name_of_its_own(group):
    names = shipped_names()[f"{group}s"]
    assert names.keys() == {path.stem for path in CONF.glob(f"{group}/*.yaml")} - {"none", "custom"}
    assert len(set(names.values())) == len(names)


def test_methods_are_rows_and_benchmarks_and_buffers_columns(store):
    table = paper_table(store, "columns: [accuracy]")
    assert table.lines()[0] == [
        "Method",
        "Split CIFAR-10, Buffer 200",
        "Split MNIST, Buffer 200",
        "Split MNIST, Buffer 500",
    ]
    assert cells(table) == {"ER": ["61.3 ± 1.2†"] * 3, "DER++": ["71.7 ± 1.2"] * 3, "ER+ID": ["**72.7 ± 1.7**"] * 3}


def test_the_best_follows_each_scores_direction_and_is_never_the_upper_bound(tmp_path):
    joint = seeds_of("joint", [88, 89, 87], buffer=None, stream={"validation": 0.0, "joint": True})
    save(tmp_path, seeds_of("er", ER) + seeds_of("ider", IDER) + joint)
    found = cells(paper_table(tmp_path, "columns: [accuracy, forgetting, ECE]"))
    assert {name: [cell.startswith("**") for cell in row] for name, row in found.items()} == {
        "ER": [False, False, True],
        "ER+ID": [True, True, False],
        "Joint": [False, False, False],
    }
    assert [cell.endswith("†") for cell in found["ER+ID"]] == [False, False, True]


def test_means_that_print_alike_are_both_bold_and_a_lone_row_is_not(tmp_path):
    save(tmp_path, seeds_of("er", [60, 62]))
    assert cells(paper_table(tmp_path, "columns: [accuracy]")) == {"ER": ["61.0 ± 1.0"]}
    save(tmp_path, seeds_of("ider", [62.04, 60]))
    assert cells(paper_table(tmp_path)) == {"ER": ["**61.0 ± 1.0**"], "ER+ID": ["**61.0 ± 1.0**"]}


def test_a_methods_settings_get_a_row_each(tmp_path):
    save(tmp_path, seeds_of("der", ER, **{"lambda": 0.1}) + seeds_of("der", IDER, **{"lambda": 1.0}))
    save(tmp_path, seeds_of("er", ER) + seeds_of("er", DERPP, memory="balanced"))
    assert set(cells(paper_table(tmp_path))) == {
        *("ER (memory=reservoir)", "ER (memory=balanced)"),
        *("DER (λ=0.1)", "DER (λ=1)"),
    }


def test_a_long_number_is_shortened_while_rows_stay_distinct(tmp_path):
    save(tmp_path, [make_result(lr=lr) for lr in (0.010716093154162982, 0.03)])
    assert set(cells(paper_table(tmp_path))) == {"ER (lr=0.0107)", "ER (lr=0.03)"}
    save(tmp_path, [make_result(lr=0.0107)])
    assert len(cells(paper_table(tmp_path))) == len({one.title for one in sections_of(tmp_path)[0].conditions}) == 3


def test_the_latest_winner_stands_for_its_method_even_if_others_test_higher(tmp_path):
    save(tmp_path, seeds_of("er", [90, 91, 92]) + seeds_of("er", [95, 96, 98], lr=0.5))
    save_tuned(tmp_path, "er", IDER, budget=10, chosen_at="2026-01-01")
    save_tuned(tmp_path, "er", ER, budget=30, chosen_at="2026-01-02")
    table = paper_table(tmp_path, "columns: [accuracy]")
    assert cells(table) == {"ER": ["61.3 ± 1.2"]}
    assert "with 30 trials" in table.caption


def test_the_caption_gives_seeds_deviation_test_and_budget(tmp_path):
    save_tuned_store(tmp_path)
    table = paper_table(tmp_path)
    assert table.title == "Test accuracy and forgetting (%) on Fashion-MNIST sample"
    for words in ("population standard deviation over 5 seeds.", "t-test paired by seed", "12 trials", "fresh seeds"):
        assert words in table.caption
    save_tuned(tmp_path, "er", ER, budget=30, chosen_at="2026-02-01", buffer=500)
    caption = paper_table(tmp_path).caption
    assert "5 seeds (3 for ER under “Buffer 500”)" in caption
    assert "unequal" in caption and "30 trials for ER under “Buffer 500”" in caption


def test_a_heading_has_what_tells_its_columns_apart_and_the_caption_the_rest(tmp_path):
    save(tmp_path, [make_result(benchmark="mnist", scale="small", epochs=epochs) for epochs in (1, 5)])
    save(tmp_path, [make_result(benchmark="cifar10")])
    table = paper_table(tmp_path)
    headings = {heading.levels[0] for heading in table.headings.values()}
    assert headings == {"Split CIFAR-10", "Split MNIST, epochs=1", "Split MNIST, epochs=5"}
    assert "On Split MNIST, scale=small." in table.caption


def test_one_seed_gets_no_marks_and_the_caption_says_why(tmp_path):
    save(tmp_path, [make_result("er", accuracy=10.0), make_result("ider", accuracy=80.0)])
    text = markdown(paper_table(tmp_path))
    assert "†" not in text and "no deviation and no test" in text


def test_csv_has_unrounded_numbers_seeds_and_tests(store):
    rows = {row["Method"]: row for row in csv.DictReader(io.StringIO(comma_separated(paper_table(store))))}
    column = "Split MNIST, Buffer 500, Accuracy ↑"
    assert float(rows["ER"][column]) == pytest.approx(184 / 3)
    assert [row[f"{column} best"] for row in rows.values()] == ["0", "0", "1"]
    assert rows["ER"][f"{column} n"] == "3"
    assert float(rows["ER"][f"{column} p against best"]) < 0.05 < float(rows["DER++"][f"{column} p against best"])


def test_the_user_chooses_rows_columns_and_names(store, caplog):
    choices = """\ufeff
columns: [ECE, accuracy]
methods: [ider, er, err]
benchmarks: [mnist]
buffers: [500]
names: {ider: Ours, mnist: S-MNIST, accuracy: FAA, Buffer 500: M = 500}
caption: Our main result.
label: tab:main
decimals: 2
"""
    table = paper_table(store, choices)
    assert table.lines() == [
        ["Method", "M = 500, ECE ↓", "M = 500, FAA ↑"],
        ["Ours", "14.53 ± 0.34†", "72.67 ± 1.70"],
        ["ER", "12.27 ± 0.25", "61.33 ± 1.25†"],
    ]
    assert all(code in latex(table) for code in ("{S-MNIST}", r"\caption{Our main result. Mean", r"\label{tab:main}"))
    assert "paper.yaml lists err" in caplog.text
    assert "S-MNIST, buffer 500: Ours leads" in findings_of(store).conclusion["mnist"][1]


def test_columns_that_share_a_name_stay_apart(store):
    table = paper_table(store, "names: {accuracy: A, task-IL: A}\ncolumns: [accuracy, task-IL]")
    assert len(table.lines()[0]) == 7


@pytest.mark.parametrize(
    ("choices", "words"),
    [
        ("colums: [accuracy]", "no setting colums"),
        ("columns: [acuracy]", "no column acuracy. Choose from accuracy"),
        ("columns: accuracy, ECE", r"columns: \[accuracy, forgetting\]"),
        ("label: a}b", "label is not valid"),
        ("names: {er: }", "names is not valid"),
        ("names: [", "not valid YAML"),
        ("- accuracy", "name: value"),
    ],
)
def test_a_mistake_in_the_choices_is_named(store, choices, words):
    with pytest.raises(SettingError, match=f"paper.yaml.*{words}"):
        paper_table(store, choices)


def test_a_column_that_no_run_has_is_said_to_leave_no_table(store, caplog):
    (store / "paper.yaml").write_text("columns: [anytime]")
    assert not findings_of(store).tables
    assert "no run has the columns" in caplog.text


def test_names_stay_text_in_markdown(store):
    table = paper_table(store, r"names: {er: '**a** | <b> ${x}'}")
    assert "<td>**a** | &lt;b&gt; ${x}</td>" in MarkdownIt().enable("table").render(markdown(table))


@needs_latex
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_the_table_compiles_and_can_be_referred_to(store, tmp_path, packages):
    save(store, seeds_of("lwf", ER, benchmark="quick", buffer=None) + seeds_of("der", [50], benchmark="mnist"))
    choices = r"""
columns: [accuracy, forgetting, ECE]
names: {er: '[a] 5% & $b_c$ \d', mnist: 'M#1 & co'}
"""
    code = latex(paper_table(store, choices))
    assert code.count(r"\begin{table}") == 2  # twelve columns are too many for one
    printed = compiled(rf"{code} See Table~\ref{{tab:results}}.", packages, tmp_path, passes=2)
    assert b"Warning" not in printed
    text = pdf_text(tmp_path / "all.pdf")
    assert all(
        part in text for part in ("See Table 1.", "ER+ID", "DER++", "LwF", "M#1 & co", "[a] 5% &", "72.7", *"†‡")
    )


def test_a_score_that_cannot_be_tested_is_told_from_one_that_is_not_significantly_worse(tmp_path):
    save(tmp_path, seeds_of("ider", IDER) + seeds_of("der", [50]) + [make_result("er", seed) for seed in (7, 8)])
    table = paper_table(tmp_path, "columns: [accuracy]")
    assert "‡" not in markdown(table) and "No gap was tested" in table.caption
    save(tmp_path, seeds_of("derpp", DERPP))
    table = paper_table(tmp_path)
    assert [name for name, (cell,) in cells(table).items() if cell.endswith("‡")] == ["ER", "DER"]
    assert "‡ marks those not tested" in table.caption
    assert "Its gap to DER is not tested, since that takes two seeds" in findings_of(tmp_path).conclusion["quick"][0]


def test_skipping_hard_seeds_earns_no_bold(tmp_path):
    save(tmp_path, seeds_of("er", [60, 61, 63, 30, 35]) + seeds_of("mine", [59, 61, 61]))
    table = paper_table(tmp_path, "columns: [accuracy, forgetting]")
    assert "**" not in markdown(table) and "A column is not ranked if" in table.caption
    assert "There is no leader" in findings_of(tmp_path).conclusion["quick"][0]


def test_a_method_whose_seeds_all_failed_is_not_hidden(tmp_path):
    save(tmp_path, seeds_of("er", ER))
    for run in save(tmp_path, [*seeds_of("der", [0, 0]), make_result("bfp", buffer=500)], "run"):
        run.write("failure", {"message": "The loss is not finite."})
    table = paper_table(tmp_path, "columns: [accuracy]")
    assert cells(table) == {"ER": ["61.3 ± 1.2"], "DER": ["–"]}
    assert "No seed has a result for DER (failed: 0, 1) and BFP under “Buffer 500” (failed: 0)." in table.caption
    assert findings_of(tmp_path).conclusion["quick"][1].endswith("500: Seeds have no result for BFP (failed: 0).")


def test_a_chosen_baseline_is_not_claimed_for_tests_against_the_best(store, no_figures):
    folder = write(store, baseline="er").parent
    assert "baseline" not in (folder / "paper/table.md").read_text(encoding="utf-8")
    assert "with the baseline “er”" in (folder / "mnist/comparisons.md").read_text(encoding="utf-8")


def test_names_reach_addons_and_tuned_rows_whichever_others_are_kept(tmp_path, caplog):
    save_tuned(tmp_path, "derpp", DERPP)
    save(tmp_path, seeds_of("er", ER, addon="icf", **{"lambda": 0.1}))
    names = "names: {icf: Repel, DER++ (tuned): Theirs}\ncolours: {icf: '#000000'}"
    assert list(cells(paper_table(tmp_path, names))) == ["ER + Repel", "Theirs"]
    assert list(cells(paper_table(tmp_path, f"{names}\nmethods: [derpp]"))) == ["Theirs"]
    assert not caplog.text


def test_a_name_or_colour_that_matches_nothing_is_warned_of(store, caplog):
    paper_table(store, "names: {myer: Ours, er: A, DER++: B, mnist: C, Buffer 200: D}\ncolours: {derp: '#aa0000'}")
    assert "has names for myer, but" in caplog.text and "has colours for derp, but" in caplog.text


def test_a_data_file_can_be_chosen_as_a_benchmark(tmp_path, caplog):
    for file, scores in {"toy.npz": ER, "pets.npz": IDER}.items():
        runs = save(tmp_path, [one | {"name": file + one["name"], "data": file} for one in seeds_of("er", scores)])
        for run in runs:
            run.write("run", {"source": {"path": file}})
    assert cells(paper_table(tmp_path, "columns: [accuracy]\nbenchmarks: [toy.npz]")) == {"ER": ["61.3 ± 1.2"]}
    assert not caplog.text
    (tmp_path / "paper.yaml").write_text("benchmarks: [cats.npz]")
    assert not findings_of(tmp_path).tables and "There is no paper's table" in caplog.text

import csv
import itertools
import json
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from markdown_it import MarkdownIt
from records import make_result, save, seeds_of

from cl_sweeps import cli, report
from cl_sweeps.errors import SettingError
from cl_sweeps.report import figures, statistics
from cl_sweeps.report.__main__ import main
from cl_sweeps.report.groups import make_sections
from cl_sweeps.report.records import Reader
from cl_sweeps.report.tables import Options, Tables
from cl_sweeps.store.labels import labels
from cl_sweeps.store.layout import Store

AWKWARD = ["=SUM(A1)", "<b>a&amp;b</b>", "_x_ $y^$ 5% #1", "[a](b)|c \\d{e}~ *f* --g é 猫"]


def table(root, name, only=None, **options):
    (section,) = make_sections(Reader(Store(root)).records, only)
    header, *rows = Tables(section, Options(**options)).all()[name].lines()
    return [dict(zip(header, row, strict=True)) for row in rows]


def pairs(root, **options):
    return {(row["condition"], row["against"]) for row in table(root, "comparisons", **options)}


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(figures.Figures, "all", lambda self: [])


class Texts(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.texts, self.tags = [], []
        self.feed(page)

    def handle_data(self, data):
        self.texts.append(data)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))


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
    assert [difference.verdict for difference in found] == ["lower", "not shown", "not shown"]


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
    alarms = [any(difference.verdict != "not shown" for difference in study) for study in studies]
    assert np.mean(alarms) < 0.08


def test_deviation_is_of_the_population_unless_asked(tmp_path):
    save(tmp_path, seeds_of("er", [10, 20, 60]))
    assert table(tmp_path, "results")[0]["accuracy"] == "30.0 ± 21.6"
    assert table(tmp_path, "results", sample=True)[0]["accuracy"] == "30.0 ± 26.5"
    assert [row["accuracy"] for row in table(tmp_path, "readouts")] == ["30.0 ± 21.6", "35.0 ± 21.6"]


def test_seeds_without_a_result_are_visible(tmp_path):
    done, failed, unfinished = seeds_of("er", [10, 20, 60])
    save(tmp_path, [done, make_result("icf", 7)])
    save(tmp_path, [failed, unfinished], "run")[0].write("failure", {"message": "the loss is not finite"})
    row = table(tmp_path, "results")[0]
    assert (row["n"], row["accuracy"]) == ("1", "10.0")
    assert row["seeds missing"] == "failed: 1; unfinished: 2; not run: 7"
    assert table(tmp_path, "runs")[1]["status"] == "failed: the loss is not finite"


def test_older_code_is_used_only_on_request(tmp_path):
    save(tmp_path, seeds_of("er", [10, 20], code="01d", finished_at="2025-01-01") + seeds_of("er", [50, 62]))
    records = Reader(Store(tmp_path)).records
    (section,) = make_sections(records)
    assert [condition.values("final_accuracy") for condition in section.conditions] == [{0: 50, 1: 62}]
    assert len(section.apart) == 2
    newer, older = make_sections(records, older=True)[0].conditions
    assert newer.label == "er buffer=200" and older.label.endswith("(older)")


def test_a_copied_run_is_not_counted_twice(tmp_path):
    save(tmp_path, [make_result(), make_result() | {"name": "copy"}])
    with pytest.raises(SettingError, match="count twice"):
        table(tmp_path, "results")


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ({"method": "icf", "validated": 1.0}, ["er buffer=200 validation=0", "icf buffer=200 validation=0.1"]),
        ({"method": "icf", "epochs": 9}, ["er buffer=200", "icf buffer=200 epochs=9"]),
        ({"method": "icf", "lr": 0.5}, ["er buffer=200", "icf buffer=200"]),
        ({"lambda": 1.0, "lr": 0.5}, ["er buffer=200 lr=0.1", "er lambda=1 buffer=200 lr=0.5"]),
        ({"backbone": {"_target_": "vit"}}, ["er buffer=200 backbone=convnet", "er buffer=200 backbone=vit"]),
    ],
)
def test_labels_show_what_differs(other, expected):
    assert list(labels([make_result(), make_result(**other)]).values()) == expected


def test_a_factorial_study_is_compared_one_factor_at_a_time(tmp_path):
    for margin, refresh, spare in itertools.product([None, 1.0], [False, True], [False, True]):
        strategy = {"_target_": "icf", "margin": margin, "refresh": refresh, "spare": spare}
        save(tmp_path, seeds_of("icf", [1, 2], strategies={"icf": strategy}))
    save(tmp_path, seeds_of("replay", [1, 3]))
    found = pairs(tmp_path)
    within = [pair for pair in found if pair[1] != "replay buffer=200"]
    assert (len(found), len(within)) == (8 + 12, 12)  # the edges of a cube
    for one, reference in within:
        (changed,) = set(reference.split()) - set(one.split())
        assert changed.endswith(("=null", "=false"))


def test_methods_meet_their_base_at_the_same_buffer(tmp_path):
    for method, buffer in itertools.product(["er", "ider", "bfp", "bfp_id"], [200, 500]):
        save(tmp_path, seeds_of(method, [1, 2], buffer=buffer))
    across = {pair for pair in pairs(tmp_path) if pair[0].split()[0] != pair[1].split()[0]}
    bases = {"ider": "er", "bfp": "er", "bfp_id": "bfp"}
    assert across == {(f"{a} buffer={size}", f"{b} buffer={size}") for a, b in bases.items() for size in (200, 500)}
    assert pairs(tmp_path, baseline="ider", only="ider,bfp") == {
        (f"bfp buffer={size}", f"ider buffer={size}") for size in (200, 500)
    }
    assert {against for _, against in pairs(tmp_path, baseline="er buffer=500")} == {"er buffer=500"}


@pytest.mark.parametrize(
    ("validated", "best", "basis"), [(True, "1", "validation"), (False, "5", "test (exploratory)")]
)
def test_best_lambda_comes_from_validation_where_there_is_one(tmp_path, validated, best, basis):
    for weight, test, validation in ((1.0, 50, 60.0), (5.0, 55, 40.0)):
        save(tmp_path, seeds_of("icf", [test, test], validated=validation if validated else None, **{"lambda": weight}))
    (row,) = table(tmp_path, "best_lambda")
    assert (row["best lambda"], row["chosen on"]) == (best, basis)


def test_a_lambda_that_is_tuned_to_the_buffer_is_no_second_factor(tmp_path):
    for weight, buffer in ((0.1, 200), (0.2, 500)):
        save(tmp_path, seeds_of("derpp", [1, 2], buffer=buffer, **{"lambda": weight}))
    assert pairs(tmp_path) == {("derpp lambda=0.2 buffer=500", "derpp lambda=0.1 buffer=200")}


@pytest.mark.parametrize(("smallest", "count"), [(0.1, 3), (0.0, 5)])
def test_lambdas_meet_the_base_method_and_lambda_zero(tmp_path, smallest, count):
    for weight in (smallest, 1.0, 5.0):
        save(tmp_path, seeds_of("icf", [1, 2], **{"lambda": weight}))
    save(tmp_path, seeds_of("replay", [1, 3]))
    assert len(found := pairs(tmp_path)) == count
    assert {reference for _, reference in found} <= {"replay buffer=200", "icf lambda=0 buffer=200"}


def test_gradients_are_averaged_from_the_second_task(tmp_path):
    (run,) = save(tmp_path, [make_result()])
    rows = [{"step": 1, "task": 1, "grad_norm/ce": 100.0}]
    rows += [{"step": 2, "task": 2, "grad_norm/ce": 2.0, "grad_norm/x": x, "grad_cosine/x": -0.5} for x in (3.0, 5.0)]
    run.write("history", {"rows": rows})
    (row,) = table(tmp_path, "gradients")
    assert (row["term"], row["norm"], row["norm / that of ce"], row["cosine with ce"]) == (
        "x",
        "4.000",
        "2.000",
        "−0.50",
    )


@pytest.mark.parametrize("content", ["", '{"format": 1, "fin', "[]", '{"format": 1}', '{"format": 99}'])
def test_a_damaged_file_is_named_and_the_rest_reported(tmp_path, no_figures, caplog, content):
    _, damaged, last = save(tmp_path, seeds_of("er", [10, 20, 30]))
    (damaged.folder / "result.json").write_text(content)
    (last.folder / "history.json").write_text(content)
    page = report.write(tmp_path).read_text()
    assert "20.0 ± 10.0" in page
    for name in (f"runs/{damaged.name}/result.json", f"runs/{last.name}/history.json"):
        assert name in page
        assert name in caplog.text


def test_a_report_touches_only_its_own_files(tmp_path, no_figures):
    save(tmp_path, seeds_of("er", [10, 20]) + seeds_of("ider", [30, 50]))
    folder = report.write(tmp_path).parent / "quick"
    (folder / "notes.md").write_text("mine")
    report.write(tmp_path, only="er")
    assert not (folder / "comparisons.md").exists()
    (folder / "comparisons.md").write_text("mine")
    with pytest.raises(SettingError, match="not written by a report"):
        report.write(tmp_path)
    assert (folder / "notes.md").read_text() == (folder / "comparisons.md").read_text() == "mine"


@pytest.mark.parametrize("arguments", [["nowhere"], [".", "--baseline", "nope"], [".", "--only", "nope"]])
def test_bad_arguments_are_refused_by_name(tmp_path, monkeypatch, capsys, arguments):
    save(tmp_path, [make_result()])
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 2
    assert arguments[-1] in capsys.readouterr().err


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """The report of a store that holds only result.json files, made by the command, which must not import torch."""
    root = tmp_path_factory.mktemp("awkward")
    for name, weight in itertools.product(AWKWARD, [0.0, 1.0]):
        save(root, seeds_of(name, [40 + weight, 50, 70], **{"lambda": weight}))
    script = (
        "import sys; from cl_sweeps.report.__main__ import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, root], check=True)
    return root / "report"


def test_names_stay_text_in_html_markdown_and_csv(awkward):
    expected = {f"{name} lambda=1 buffer=200" for name in AWKWARD}
    page = Texts((awkward / "index.html").read_text())
    rendered = Texts(MarkdownIt().enable("table").render((awkward / "quick/results.md").read_text()))
    assert expected <= set(page.texts)
    assert expected <= set(rendered.texts)
    with (awkward / "quick/results.csv").open(encoding="utf-8") as file:
        rows = {row["condition"]: row for row in csv.DictReader(file)}
    assert {"'" * label.startswith("=") + label for label in expected} <= set(rows)
    assert float(rows["'=SUM(A1) lambda=1 buffer=200"]["accuracy"]) == pytest.approx(161 / 3)


def test_the_page_needs_no_other_file_and_its_links_lead_somewhere(awkward):
    tags = Texts((awkward / "index.html").read_text()).tags
    assert all(attributes["src"].startswith("data:image/png") for _, attributes in tags if "src" in attributes)
    anchors = {f"#{attributes.get('id')}" for _, attributes in tags}
    links = {attributes["href"] for _, attributes in tags if "href" in attributes}
    assert "quick/accuracy_against_lambda.pdf" in links
    assert all(link in anchors or (awkward / link).is_file() for link in links)


def pdf_text(path):
    if not shutil.which("pdftotext"):
        pytest.skip("needs pdftotext (Debian: poppler-utils)")
    return subprocess.run(["pdftotext", path, "-"], capture_output=True, text=True, check=True).stdout


def test_names_stay_text_in_figures(awkward):
    text = pdf_text(awkward / "quick/accuracy_over_tasks.pdf")
    assert all(name in text for name in AWKWARD[:3])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex (Debian: texlive-latex-recommended)")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_the_latex_compiles(awkward, tmp_path, packages):
    body = "".join(rf"\input{{{path}}}\clearpage" for path in awkward.glob("*/*.tex"))
    preamble = rf"\documentclass{{article}}\usepackage{{{packages}}}\pdfpagewidth=40cm"
    (tmp_path / "all.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    done = subprocess.run(["pdflatex", "-halt-on-error", "all.tex"], cwd=tmp_path, capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout[-1500:]
    assert packages == "booktabs" or b"Overfull \\hbox" not in done.stdout
    text = pdf_text(tmp_path / "all.pdf")
    assert all(part in text for part in ("=SUM(A1)", "<b>a&amp;b</b>", "5% #1", "--g"))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_fits_a_phone(awkward, tmp_path):
    frame = tmp_path / "frame.html"  # a window cannot be made this narrow
    measure = "const page = this.contentDocument.documentElement; document.title = page.scrollWidth - page.clientWidth"
    frame.write_text(f'<iframe width="360" src="{(awkward / "index.html").as_uri()}" onload="{measure}"></iframe>')
    flags = ["--headless", "--no-sandbox", "--allow-file-access-from-files", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = ["chromium", *flags, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", frame.as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert re.findall("<title>(.*)</title>", shown) == ["0"]


@pytest.fixture
def command(tiny, tmp_path, monkeypatch, capsys):
    def run(*settings):
        monkeypatch.setattr("signal.signal", lambda *_: None)
        status = cli.main([*tiny, "workers=1", "epochs=1", "report=null", f"store={tmp_path}", *settings])
        return status, capsys.readouterr()

    return run


def test_a_sweep_that_trains_builds_its_report(command, tmp_path):
    page = tmp_path / "report/index.html"
    assert f"-m cl_sweeps.report {tmp_path}" in command("lambda=1")[1].out
    assert not page.exists()
    status, printed = command("lambda=1,5", "-m")
    assert (status, printed.out.splitlines()[-1]) == (0, f"Report: {page}")
    names = set(json.loads((tmp_path / "report/files.json").read_text())["files"])
    assert {f"quick/{name}.png" for name in ("objective", "gradients", "diagnostics", "accuracy_matrices")} <= names
    assert "For a report" in command("lambda=1,5", "-m")[1].out


def test_a_failed_report_hides_no_result(command, tmp_path):
    (tmp_path / "report").write_text("in the way")
    status, printed = command("report=true")
    assert status == 0
    assert "icf lambda=0.1" in printed.out
    assert "their report failed" in printed.err


def test_a_validation_report_does_not_depend_on_test_scores(tmp_path, no_figures):
    def files(store, test_scores):
        runs = [
            make_result("icf", seed, test_scores[weight] + seed, validated=40.0 + weight * seed, **{"lambda": weight})
            | {"diagnostics": [{}, {"centroid_drift": test_scores[weight]}]}
            for weight in (0, 1)
            for seed in (1, 2, 3)
        ]
        save(store, [*runs, make_result("er", accuracy=test_scores[0])])
        folder = report.write(store, validation=True).parent
        return {path.name: path.read_text() for path in (folder / "index.html", *folder.glob("quick-validation/*"))}

    found = files(tmp_path / "one/store", [10.0, 20.0])
    assert found == files(tmp_path / "other/store", [70.0, 30.0])
    assert "| icf lambda=1 buffer=200 | 3 | 42.0 ± 0.8 |" in found["results.md"]
    assert "| nearest_mean | 3 | 47.0 ± 0.8 |" in found["readouts.md"]
    assert "| 3 | +2.0 |" in found["comparisons.md"]
    assert "| 1 | 3 | 42.0 ± 0.8 | validation |" in found["best_lambda.md"]
    assert not re.search("Test scores|exploratory|flatters", found["index.html"])


def test_a_validation_report_needs_validation_data(tmp_path, capsys):
    save(tmp_path, seeds_of("er", [10, 20]))
    assert main([str(tmp_path), "--validation"]) == 2
    assert "validation=0.1" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"epochs": 9, "lr": 0.3}, {"epochs=9", "lr=0.3"}),
        ({"precision": "bf16", "validated": 50.0}, {"precision=bf16", "validation=0.1"}),
    ],
)
def test_two_settings_changed_together_are_both_named_and_not_compared_as_one(tmp_path, changes, words):
    save(
        tmp_path,
        seeds_of("er", [10, 20], precision="fp32") + seeds_of("er", [30, 50], **{"precision": "fp32"} | changes),
    )
    (section,) = make_sections(Reader(Store(tmp_path)).records)
    assert any(words <= set(condition.label.split()) for condition in section.conditions)
    assert not Tables(section, Options()).pairs


def test_rates_swept_on_one_backbone_do_not_cost_another_its_comparison(tmp_path):
    vit = {"_target_": "vit"}
    swept = [make_result(method, lr=lr, backbone=vit) for method in ("er", "ider") for lr in (0.03, 0.1)]
    save(tmp_path, [*swept, make_result("er", lr=0.1), make_result("ider", lr=0.03)])
    assert {pair for pair in pairs(tmp_path) if pair[0].startswith("ider") and pair[1].startswith("er")} == {
        (f"ider buffer=200 backbone={rest}", f"er buffer=200 backbone={rest}")
        for rest in ("vit lr=0.03", "vit lr=0.1", "convnet")
    }

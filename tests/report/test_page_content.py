"""What the page holds, what it must not hold, and when it is written again."""

import base64
import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest
from records import make_result, save, save_tuned, seeds_of

from cl_sweeps import report
from cl_sweeps.report.folder import is_up_to_date
from cl_sweeps.report.losses import thinned_losses
from cl_sweeps.report.page import render
from cl_sweeps.report.privacy import Mask
from cl_sweeps.report.records import Reader
from cl_sweeps.store.layout import Store
from cl_sweeps.store.searches import Dimension, write_search


def all_text(page):
    """The page's text, with that of all that is packed inside it."""
    text = page.read_text(encoding="utf-8")
    data = json.loads(re.search('type="application/json">(.*?)</script>', text)[1])
    packed = [*data["files"].values(), *(condition["runs"] for condition in data["conditions"].values())]
    return text + "".join(gzip.decompress(base64.b64decode(one)).decode() for one in packed)


def test_a_thinned_curve_keeps_each_tasks_mean_and_end():
    steps = np.cumsum([50, 50, 12] * 333)
    tasks = 1 + np.arange(999) // 111
    losses = np.random.default_rng(0).random(999) + 10 * tasks
    history = [{"step": s, "task": t, "loss/total": loss} for s, t, loss in zip(steps, tasks, losses, strict=True)]
    thinned = thinned_losses([*history, {"step": steps[-1], "task": 9, "test/accuracy": 1.0}], 50)
    assert 50 <= len(thinned.steps) <= 58
    for task in range(1, 10):
        own, original = thinned.tasks == task, tasks == task
        assert thinned.steps[own][-1] == steps[original][-1]
        mean = np.average(thinned.means[own, 0], weights=np.diff(thinned.steps, prepend=0)[own])
        assert mean == pytest.approx(np.average(losses[original], weights=np.diff(steps, prepend=0)[original]))


def test_a_term_has_no_value_where_it_was_absent():
    history = [{"step": 5, "task": 1, "loss/ce": 2.0}, {"step": 9, "task": 2, "loss/ce": 1.0, "loss/mine": -3.0}]
    np.testing.assert_array_equal(thinned_losses(history, 1).means, [[2, np.nan], [1, -3]])
    assert thinned_losses([{"step": 0, "task": 1, "test/accuracy": 50.0}], 50) is None


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("No such file: '/home/ann/data/x.npz'", "No such file: '…/x.npz'"),
        ("/Users/Ann O'Neil/OneDrive - A College/w.pt is cut off", "…/w.pt is cut off"),
        (r"cannot open C:\Users\Ann Lee\w.pt.", "cannot open …/w.pt."),
        (r"OSError: 'C:\\Users\\ann\\w.pt'", "OSError: '…/w.pt'"),
        ("~/lab/a.pt is not ../../ann/b.pt", "…/a.pt is not …/b.pt"),
        ("/home/ann", "~"),
        ("see /lab/store/slurm/1.err, not /lab/store2/x", "see STORE/slurm/1.err, not …/x"),
        ("401 for https://ann:pw@example.org/hook/T0?key=k1 twice", "401 for https://example.org/… twice"),
        ("HF_TOKEN=hf_0123456789 {'password': 'pw'}", "HF_TOKEN=hidden {'password': 'hidden'}"),
        ("Authorization: Bearer 0123", "Authorization: Bearer hidden"),
        *[(text, text) for text in ("T-shirt/top", "hf-hub:timm/vit", "a / b of 3/5", "cls_token=mean", "<b>a</b>")],
    ],
)
def test_private_parts_of_a_text_are_masked(text, shown):
    assert Mask(Path("/lab/store")).text(text) == shown


def test_no_path_or_secret_travels_with_the_page(tmp_path, no_figures):
    def settings(folder):
        own = {"_target_": "mine.Anchor", "file": f"/home/ann/{folder}/anchor.pt", "api_key": "k3y-0f-ann"}
        return {"strategies": {"mine": own}}

    save(tmp_path, seeds_of("er", [10, 20], **settings("first")) + seeds_of("er", [30, 50], **settings("second")))
    (failed,) = save(tmp_path, [make_result("der")], "run")
    failed.fail(f"k3y-0f-ann was refused, see {tmp_path}/slurm/1.err", "File /home/ann/mine.py")
    search = save_tuned(tmp_path, "ider", [1, 2])
    search.label += " mine.file=/home/ann/a.pt"
    search.space["strategies.mine.file"] = Dimension(choices=["/home/ann/a.pt"])
    search.trials[0].values["strategies.mine.file"] = "/home/ann/a.pt"
    write_search(Store(tmp_path), search)
    (tmp_path / "searches/folder.json").mkdir()

    text = all_text(report.write(tmp_path))
    assert not re.search(f"/ann|k3y|{re.escape(str(tmp_path))}", text)
    assert "hidden was refused, see STORE/slurm/1.err" in text
    assert "mine.file=…/anchor.pt<" in text
    assert "mine.file=…/anchor.pt~2<" in text  # what differed still does


def test_a_new_or_changed_search_makes_the_report_stale(tmp_path, no_figures):
    store, search = Store(tmp_path), save_tuned(tmp_path, "er", [10, 20])
    for changes in ({"budget": 100}, {"name": "another"}):
        folder = report.write(tmp_path).parent
        assert is_up_to_date(folder, store)
        write_search(store, search.model_copy(update=changes))
        assert not is_up_to_date(folder, store)


@pytest.mark.parametrize(
    "content", ['{"format": 2, "na', "[]", '{"format": 2}', {"format": 99}, {"winner": 99}, {"stops": [0]}]
)
def test_a_damaged_search_is_named_and_costs_only_its_own_part(tmp_path, no_figures, caplog, content):
    damaged, _ = save_tuned(tmp_path, "er", [10, 20]), save_tuned(tmp_path, "derpp", [30, 50])
    path = tmp_path / f"searches/{damaged.name}.json"
    path.write_text(content if isinstance(content, str) else json.dumps(json.loads(path.read_text()) | content))
    page = report.write(tmp_path).read_text(encoding="utf-8")
    assert f"searches/{damaged.name}.json" in page
    assert f"searches/{damaged.name}.json" in caplog.text
    assert "derpp buffer=200 tuned" in page
    assert "15.0 ± 5.0" in page  # the runs of the damaged one's winner


def test_the_users_choices_make_the_report_stale(tmp_path, no_figures):
    save(tmp_path, seeds_of("er", [10, 20]))
    folder = report.write(tmp_path).parent
    (tmp_path / "paper.yaml").write_text("names: {er: Rehearsal}")
    assert not is_up_to_date(folder, Store(tmp_path))
    assert ">Rehearsal<small>" in report.up_to_date_page(Store(tmp_path)).read_text(encoding="utf-8")


def test_comparisons_beyond_what_the_page_holds_are_in_its_downloads(tmp_path, no_figures, monkeypatch):
    monkeypatch.setattr(render, "MAX_COMPARISONS", 1)
    save(tmp_path, seeds_of("er", [10, 20]) + seeds_of("der", [13, 25]) + seeds_of("ider", [30, 47]))
    page = report.write(tmp_path)
    assert ">+23.5<" not in page.read_text(encoding="utf-8")
    assert re.search(r"only the first 1 of these\s+2 rows", all_text(page))
    assert "| +23.5 |" in all_text(page)


def test_a_secret_that_is_a_common_word_changes_no_other_setting():
    settings = {"password": "none", "addon": "none"}
    assert Mask(Path("/store")).settings(settings) == {"password": "hidden", "addon": "none"}


def test_the_contents_tell_the_sections_of_a_benchmark_apart(tmp_path, no_figures):
    save(tmp_path, [make_result(benchmark="cifar10", scale=scale) for scale in ("small", "medium")])
    save(tmp_path, [make_result(benchmark="cifar100", scale="small")])
    links = re.findall('<a href="#section-.*?>(.*?) ?</a>', report.write(tmp_path).read_text(encoding="utf-8"))
    assert links == ["Split CIFAR-10 scale=medium", "Split CIFAR-10 scale=small", "Split CIFAR-100"]


@pytest.mark.parametrize("changes", [{"winner": None}, {"winner": None, "space": {}, "trials": []}])
def test_a_search_without_a_winner_is_not_damaged(tmp_path, changes):
    write_search(Store(tmp_path), save_tuned(tmp_path, "er", [10, 20]).model_copy(update=changes))
    reader = Reader(Store(tmp_path))
    assert (len(reader.searches), reader.problems) == (1, {})

"""The page as a colleague gets it: one file, copied elsewhere, in a real browser at a desktop's and a phone's width."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from records import make_result, save, save_tuned, seeds_of

from cl_sweeps import report

CHROMIUM = shutil.which("chromium")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True},
}
MARKUP = "</script><b>a&amp;b</b><!--"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH (Debian: chromium)")


def history(level):
    """Two tasks, of 200 and 600 steps. The second has a term that the first lacks."""
    rows = [{"step": step, "task": 1, "loss/total": level, "loss/ce": level} for step in (100, 200)]
    return rows + [
        {"step": step, "task": 2, "loss/total": 3.0, "loss/ce": 2.0, f"loss/{MARKUP}": 1.0} for step in (400, 800)
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The folder of a report."""
    root = tmp_path_factory.mktemp("store")
    for seed, run in enumerate(save(root, seeds_of("er", [8, 9, 10]))):
        run.write("history", {"rows": history(1.0 + seed)})
    save(root, seeds_of("er", [69, 70, 71], buffer=2000))
    for weight, accuracy in ((0.03, 100), (0.1, 30)):
        save(root, seeds_of("icf", [accuracy - 2, accuracy - 1, accuracy], **{"lambda": weight}))
    save(root, seeds_of(MARKUP, [20 + seed / 10 for seed in range(60)], note=MARKUP))
    save_tuned(root, "derpp", [60, 62, 64], **{"lambda": 0.1})
    (failed,) = save(root, [make_result("der")], "run")
    failed.fail(f"ValueError: {MARKUP}")
    return report.write(root).parent


@pytest.fixture(scope="module")
def lone_file(folder, tmp_path_factory):
    return shutil.copy(folder / "index.html", tmp_path_factory.mktemp("elsewhere") / "sent.html").as_uri()


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)  # as long as a click waits
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@pytest.fixture(params=SCREENS)
def page(browser, lone_file, request):
    """After each test, the page must have had no error, and must have asked for nothing but itself."""
    with browser.new_context(**SCREENS[request.param]) as context:
        page, errors, requests = context.new_page(), [], set()
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("console", lambda message: errors.append(message.text))
        page.on("request", lambda request: requests.add(request.url))
        page.goto(lone_file)
        yield page
    assert (errors, requests) == ([], {lone_file})


def table(page, name):
    return page.locator(f"[data-table={name}]")


def heading(page, name, title):
    return table(page, name).locator(f"th[data-name='{title}']")


def column(page, name, title):
    place = heading(page, name, title).evaluate("heading => heading.cellIndex")
    return table(page, name).locator(f"tbody tr:not([hidden]) td:nth-child({place + 1})").all_text_contents()


def test_the_page_opens_with_its_conclusion_and_the_papers_table(page):
    opening = page.locator("main > section").first
    expect(opening.locator("p").first).to_be_in_viewport()
    expect(opening.locator("p").first).to_contain_text(re.compile("ICF.* 99.0%"))
    page.fill("#filter", "derpp,icf buffer=200")
    assert [name.split()[0] for name in column(page, "table", "Method")] == ["DER++", "ICF", "ICF"]
    opening.locator(".best a").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("icf lambda=0.03 buffer=200")


def test_scores_are_defined_under_their_tables(page):
    for name in ("table", "results", "runs"):
        for score, direction in (("accuracy", "higher is better"), ("forgetting", "lower is better")):
            definition = table(page, name).locator(".definitions div", has_text=re.compile(f"^{score} "))
            expect(definition).to_be_visible()
            expect(definition).to_contain_text(direction)


def test_a_search_shows_its_winner_and_its_trials(page):
    page.get_by_role("link", name="Tuning").click()
    expect(table(page, "winners")).to_be_in_viewport()
    table(page, "trials").locator("summary").click()
    heading(page, "trials", "after task 5").click()
    assert column(page, "trials", "outcome")[0] == "winner"
    assert f"lr={column(page, 'trials', 'lr')[0]} " in column(page, "winners", "settings")[0]
    expect(page.get_by_role("img", name="Progress")).to_be_visible()


def test_the_filter_takes_words_settings_and_bounds(page):
    everything = column(page, "results", "condition")
    for words, expected in {
        "er": ["ER buffer=200", "ER buffer=2000"],  # though "der" and "buffer" have those letters
        "er buffer=200": ["ER buffer=200"],
        "er,der buffer=2e2": ["ER buffer=200", "DER buffer=200"],
        "DER++": ["DER++ buffer=200 tuned"],
        "derpp": ["DER++ buffer=200 tuned"],
        "ic lambda<0.1": ["ICF lambda=0.03 buffer=200"],
        "accuracy > 65 epochs=5": ["ER buffer=2000", "ICF lambda=0.03 buffer=200"],
        "epochs=6": [],
        "no_such=1": [],
        "": everything,
    }.items():
        page.fill("#filter", words)
        assert column(page, "results", "condition") == expected, words
    page.fill("#filter", "against=er lambda=0.03")
    assert column(page, "comparisons", "gap") == ["+90.0"]
    page.fill("#filter", "status=failed")  # only the runs have a status
    assert column(page, "runs", "condition") == ["DER buffer=200"]
    assert column(page, "results", "condition") == everything
    expect(table(page, "runs").locator(".more")).to_contain_text("The filter keeps 1 of 76 rows.")


def test_numbers_sort_as_numbers_and_missing_ones_come_last(page):
    def accuracies():
        return [text.split()[0] for text in column(page, "results", "accuracy")]

    before, best_first = accuracies(), ["99.0", "70.0", "62.0", "29.0", "22.9", "9.0"]
    accuracy = heading(page, "results", "accuracy")
    accuracy.click()
    assert (accuracies(), accuracy.get_attribute("aria-sort")) == ([*best_first, "–"], "descending")
    accuracy.get_by_role("button").press("Enter")
    assert (accuracies(), accuracy.get_attribute("aria-sort")) == ([*best_first[::-1], "–"], "ascending")
    page.keyboard.press("Space")
    assert accuracies() == before

    heading(page, "results", "forgetting").click()  # where lower is better, and one is negative
    assert column(page, "results", "forgetting")[0].startswith("−9.0")
    heading(page, "results", "condition").click()
    page.fill("#filter", "icf")
    assert column(page, "results", "condition") == ["ICF lambda=0.03 buffer=200", "ICF lambda=0.1 buffer=200"]


def test_rows_that_are_not_shown_yet_are_sorted_and_filtered_too(page):
    assert len(column(page, "runs", "seed")) == 50
    heading(page, "runs", "seed").click()
    heading(page, "runs", "seed").click()
    assert column(page, "runs", "seed")[:2] == ["59", "58"]
    table(page, "runs").get_by_role("button", name="Show more").click()
    assert len(column(page, "runs", "seed")) == 76
    expect(table(page, "runs").locator(".more")).to_be_hidden()


def test_a_run_opens_with_its_settings_and_its_loss_by_task(page):
    page.fill("#filter", "er buffer=200 seed=1")
    table(page, "runs").get_by_role("link").click()
    run = page.get_by_role("dialog")
    expect(run.locator(".scores")).to_contain_text("9.00")
    expect(run.locator(".settings div", has_text=re.compile("^batch_size"))).to_have_text("batch_size32")
    expect(run.locator(".legend label")).to_have_text(["total", "ce", MARKUP])

    loss = run.get_by_role("img", name="Loss")
    expect(loss).to_be_visible()
    expect(loss).to_contain_text("task 1task 2")
    grid, boundary = loss.locator(".grid").first, float(loss.locator(".boundary").get_attribute("x1"))
    left, right = (float(grid.get_attribute(end)) for end in ("x1", "x2"))
    assert (boundary - left) / (right - left) == pytest.approx(200 / 800)
    levels = [float(dot.get_attribute("cy")) for dot in loss.locator("circle").all()]
    zero = float(grid.get_attribute("y1"))
    assert (zero - levels[0]) / (zero - levels[2]) == pytest.approx(2 / 3)  # this seed's total, in each task
    run.get_by_label("total").uncheck()
    expect(loss.locator("circle")).to_have_count(len(levels) - 4)

    run.get_by_role("link", name="2", exact=True).click()
    expect(run.locator(".scores")).to_contain_text("10.00")
    page.go_back()
    expect(run).to_be_hidden()


def test_a_run_has_an_address_and_opens_again_after_it_was_closed(page):
    link, run = (
        table(page, "results").get_by_role("link", name="DER buffer=200", exact=True),
        page.get_by_role("dialog"),
    )
    for close in (lambda: page.keyboard.press("Escape"), run.get_by_role("button", name="Close").click):
        link.press("Enter")
        expect(run).to_contain_text(f"failed: ValueError: {MARKUP}")
        page.reload()
        expect(run).to_contain_text("0 (failed)")
        close()
        expect(run).to_be_hidden()
        expect(page).to_have_url(re.compile(r"sent\.html$"))


def test_users_text_stays_text(page):
    table(page, "results").get_by_role("link", name=MARKUP).click()
    run = page.get_by_role("dialog")
    expect(run.get_by_role("heading").first).to_contain_text(MARKUP)
    expect(run.locator(".settings div", has_text="note").locator("dd")).to_have_text(MARKUP)
    expect(page.locator("b")).to_have_count(0)


def test_downloads_are_the_reports_files(page, folder):
    offered = {button.get_attribute("data-file") for button in page.locator("[data-file]").all()}
    written = {path.relative_to(folder).as_posix() for path in folder.rglob("*")}
    assert offered == {name for name in written if name.endswith((".tex", ".md", ".csv", ".pdf", ".png"))}
    figure = "quick/accuracy_over_tasks"
    for name in ("paper/table.tex", "quick/results.md", "quick/runs.csv", f"{figure}.pdf", f"{figure}.png"):
        with page.expect_download() as saved:
            page.locator(f"[data-file='{name}']").click()
        assert saved.value.suggested_filename == name.replace("/", "-")
        assert saved.value.path().read_bytes() == (folder / name).read_bytes()


def test_the_page_fits_the_screen_and_a_rows_name_stays_in_view(page):
    width = page.viewport_size["width"]
    page.locator("main details").evaluate_all("all => all.forEach((details) => details.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    runs = table(page, "runs")
    scrolled = runs.locator(".scroll").evaluate("box => { box.scrollLeft = 9999; return box.scrollLeft }")
    assert scrolled > 0 or width > 1000
    name = runs.locator("td").first.bounding_box()
    assert 0 <= name["x"] < name["x"] + name["width"] < width / 2
    for figure in page.locator("figure").all():  # at least at the size of print: 96 pixels to the inch
        inches = 6.75 if figure.get_attribute("class") == "wide" else 3.25
        assert figure.locator("img").bounding_box()["width"] >= 96 * inches


def test_without_scripts_every_row_can_be_read(browser, lone_file):
    """As in the preview of a mail program."""
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(lone_file)
        expect(table(page, "runs").locator("tbody tr:visible")).to_have_count(76)
        expect(page.locator("#filter")).to_be_hidden()

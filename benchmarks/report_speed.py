"""Time the report of large stores, and its page in a browser: python -m benchmarks.report_speed RUN_FOLDER

Each store is made of altered copies of one finished run, on a grid of methods, lambdas, buffers and five seeds.
A larger store has more learning rates. Its scores mean nothing.
"""

import argparse
import itertools
import random
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from playwright.sync_api import Page, sync_playwright
from rich.console import Console
from rich.table import Table

from cl_sweeps.store.job import digest
from cl_sweeps.store.layout import Run, Store

METHODS = [("replay", None), ("er", None), *itertools.product(("icf", "ider"), (0.1, 0.3, 1.0, 3.0))]  # with lambda
BUFFERS = (100, 200, 500, 1000, 2000)
SEEDS = range(5)
REPEATS = 3
RUNS = "[data-table=runs]"

# Type into an element or click it, then wait until what that leads to is there and a frame has been drawn.
ACT = """async ([target, typed, awaited]) => {
    const element = document.querySelector(target);
    if (typed === null) element.click();
    else Object.assign(element, { value: typed }).dispatchEvent(new Event("input"));
    do await new Promise(requestAnimationFrame); while (!document.querySelector(awaited));
    await new Promise((resolve) => setTimeout(resolve));
}"""


def fill(store: Store, example: Run, runs: int, length: int) -> None:
    """Every run gets losses of its own, since equal ones would pack into almost nothing."""
    result = example.read("result")
    rows = [row for row in example.read("history")["rows"] if "loss/total" in row]
    rows = [rows[i * len(rows) // length] | {"step": 50 * (i + 1)} for i in range(length)]
    rates = (thousandths / 1000 for thousandths in itertools.count(1))
    grid = ((rate, *point) for rate in rates for point in itertools.product(BUFFERS, METHODS, SEEDS))
    noise = random.Random(0)
    for rate, buffer, (method, weight), seed in itertools.islice(grid, runs):
        chosen = {"method": method, "lambda": weight, "buffer": buffer, "lr": rate}
        condition = digest(chosen)[:12]
        run = store.run(f"{method}-quick-{condition}-seed{seed}")
        run.folder.mkdir(parents=True)
        settings = result["settings"] | chosen | {"seed": seed}
        scores = {name: result[name] + noise.gauss(0, 2) for name in ("final_accuracy", "forgetting", "ece")}
        run.write("result", result | scores | {"condition": condition, "settings": settings})
        altered = [
            row | {name: value * (0.5 + noise.random()) for name, value in row.items() if name.startswith("loss/")}
            for row in rows
        ]
        run.write("history", {"rows": altered})


def writing_seconds(store: Store) -> float:
    """The CPU time of the whole command."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "cl_sweeps.report", store.root], check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def browsing_milliseconds(page: Page, path: Path) -> dict[str, float]:
    """The CPU time of the page's main thread, which is how long the page does not answer. Other work cannot skew it."""
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def used() -> float:
        metrics = {metric["name"]: metric["value"] for metric in session.send("Performance.getMetrics")["metrics"]}
        return 1000 * metrics["TaskDuration"]

    def timed(target: str, typed: str | None = None, awaited: str = "body") -> float:
        before = used()
        page.evaluate(ACT, [target, typed, awaited])
        return used() - before

    page.goto(path.as_uri())
    timed("h1")
    times = {"load": used()}
    times["first filter"] = timed("#filter", "er")  # it also indexes the rows
    times["next filter"] = timed("#filter", "icf,ider buffer=200 accuracy>20")
    timed("#filter", "")
    page.locator(RUNS).scroll_into_view_if_needed()
    times["sort"] = timed(f"{RUNS} th[data-name=accuracy]")
    times["open a run"] = timed(f"{RUNS} tbody a", awaited="dialog[open] polyline")
    return times


def measure(example: Run, runs: int, length: int) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        fill(store := Store(folder), example, runs, length)
        seconds = writing_seconds(store)
        path = store.root / "report" / "index.html"
        row = {"runs": f"{runs:,}", "writing": f"{seconds:.1f} s", "page": f"{path.stat().st_size / 1e6:.1f} MB"}
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            visits = []
            for _ in range(REPEATS):
                with browser.new_page() as page:
                    visits.append(browsing_milliseconds(page, path))
    return row | {name: f"{median(visit[name] for visit in visits):.0f} ms" for name in visits[0]}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.report_speed", description=__doc__)
    parser.add_argument("example", metavar="RUN_FOLDER", type=Path, help="a finished run, with its history.json")
    parser.add_argument("--runs", type=int, nargs="+", default=[25, 1000, 5000], help="default: %(default)s")
    parser.add_argument("--history", type=int, default=200, help="the rows of each history; default: %(default)s")
    options = parser.parse_args()
    rows = [measure(Run(options.example), runs, options.history) for runs in options.runs]
    table = Table(*rows[0])
    for row in rows:
        table.add_row(*row.values())
    Console().print(table)


if __name__ == "__main__":
    main()

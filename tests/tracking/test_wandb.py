import json
import os
import re
import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack, redirect_stdout
from io import StringIO

import pytest
import wandb
from commands import results
from wandb_mock import login_at, offline_runs, serving

import cl_sweeps
from cl_sweeps import dashboard
from cl_sweeps.settings import Wandb
from cl_sweeps.tracking import tracker as tracking

pytestmark = pytest.mark.filterwarnings("ignore::pydantic.PydanticDeprecatedSince20")  # in wandb-workspaces

HEADLINE = ["method=icf", "lambda=0.1,1,5", "seed=42,123,456"]


@pytest.fixture(scope="module", autouse=True)
def stop_service():
    yield
    wandb.teardown()


@pytest.fixture(scope="module")
def offline(tiny):
    return [*tiny, "workers=1", "wandb.mode=offline"]


@pytest.fixture(scope="module")
def headline(tiny, tmp_path_factory):
    """The store of the headline command, for a user who is not logged in, and what it printed."""
    store = tmp_path_factory.mktemp("a store")
    with redirect_stdout(StringIO()) as printed:
        cl_sweeps.run(*tiny, "workers=1", "wandb.mode=auto", *HEADLINE, f"store={store}")
    return store, printed.getvalue()


def command(script, *arguments, login):
    """Run Python with a W&B service process of its own."""
    arguments = [sys.executable, "-c", script, *map(str, arguments)]
    environment = {name: value for name, value in os.environ.items() if name != "WANDB_SERVICE"}
    return subprocess.run(arguments, env=environment | login, capture_output=True, text=True, timeout=200)


@pytest.fixture
def logged_in(monkeypatch):
    """Call it to log in to a new mock, which gives each operation the HTTP status that `status` returns."""

    def start(status=lambda operation: 200):
        server = stack.enter_context(serving(status))
        wandb.teardown()  # W&B keeps the settings that it started with
        for name, value in server.login.items():
            monkeypatch.setenv(name, value)
        stack.callback(wandb.teardown)
        return server

    with ExitStack() as stack:
        yield start


@pytest.fixture
def two_runs(tiny, tmp_path):
    return [*tiny, "wandb.mode=auto", "workers=1", "epochs=1", "seed=1,2", f"store={tmp_path}"]


def test_each_job_is_one_run_grouped_by_condition(headline):
    runs, by_name = offline_runs(headline[0]), {result["name"]: result for result in results(headline[0])}
    assert len(runs) == len({run.run.run_id for run in runs}) == 9
    assert len({run.run.run_group for run in runs}) == 3
    assert len({(run.run.run_group, run.config["lambda"]) for run in runs}) == 3
    for run in runs:
        result = by_name[run.config["name"]]
        assert run.exit_code == 0
        assert run.config["strategies/icf/weight"] == result["lambda"]
        assert run.summary["final_accuracy"] == result["final_accuracy"]
        assert not any(isinstance(value, dict) for name, value in run.config.items() if name != "_wandb")


def test_histories_mirror_the_local_ones_on_one_step_axis(headline):
    for run in offline_runs(headline[0]):
        local = json.loads((headline[0] / "runs" / run.config["name"] / "history.json").read_text())["rows"]
        logged = [{name: value for name, value in row.items() if name[0] != "_"} for row in run.history]
        assert logged[: len(local)] == local
        steps = [row["step"] for row in local if "loss/total" in row]
        assert steps == sorted(set(steps))
        assert {row["task"] for row in local} == {1, 2, 3, 4, 5}


def test_runs_carry_the_matrix_and_the_reliability_diagram(headline):
    run = offline_runs(headline[0])[0]
    (result,) = (result for result in results(headline[0]) if result["name"] == run.config["name"])
    scored = [row for row in run.history if "test/accuracy" in row]
    matrix = [[row[f"test/accuracy_task_{i + 1}"] for i in range(row["task"])] for row in scored]
    assert matrix == run.summary["accuracy_matrix"] == result["accuracy_matrix"]
    counts = [row["reliability/count"] for row in run.history if "reliability/bin" in row]
    assert counts == [count for count in result["reliability"]["count"] if count]


def test_the_last_run_carries_the_sweep_summary(headline):
    (rows,) = filter(None, (run.table("sweep_summary") for run in offline_runs(headline[0])))
    assert [(row["condition"], row["finished"]) for row in rows] == [
        (f"icf lambda={weight} buffer=30", 3) for weight in (0.1, 1, 5)
    ]
    accuracies = [result["final_accuracy"] for result in results(headline[0]) if result["lambda"] == 5]
    assert rows[2]["accuracy"] == pytest.approx(sum(accuracies) / 3)


def test_nothing_about_the_machine_is_recorded(headline):
    for run in offline_runs(headline[0]):
        assert (run.run.host, run.run.git.commit) == ("", "")
        assert not run.kinds & {"stats", "output_raw"}
        assert "tiny.npz" not in run.path.read_bytes().decode(errors="ignore")
        assert {path.parent.name for path in run.path.parent.glob("files/**/*.*")} <= {"table"}


def test_the_printed_sync_command_finds_every_run(headline):
    printed = shlex.split(re.search("wandb sync .*", headline[1])[0])
    with serving() as server:
        done = command("from wandb.cli.cli import cli; cli()", *printed[1:], "--dry-run", login=server.login)
    assert printed[0] == "wandb"
    assert done.returncode == 0
    assert all(run.run.run_id in done.stdout + done.stderr for run in offline_runs(headline[0]))


def test_a_resumed_run_keeps_its_id_and_a_forced_one_does_not(offline, tmp_path, monkeypatch):
    def stop(tracker, row):
        if row["task"] == 3:
            raise OSError("stopped")

    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="stopped"):
        patch.setattr(tracking.Tracker, "log", stop)
        cl_sweeps.run(*offline, f"store={tmp_path}")
    for run in (tmp_path / "wandb").glob("offline-run-*"):  # folders are named by the second
        run.rename(run.with_name("offline-run-0"))
    cl_sweeps.run(*offline, f"store={tmp_path}")
    first, resumed = offline_runs(tmp_path)
    assert (first.run.run_id, first.exit_code, resumed.exit_code) == (resumed.run.run_id, 1, 0)
    assert resumed.history[0]["task"] == 3
    cl_sweeps.run(*offline, f"store={tmp_path}", "force=true")
    assert len({run.run.run_id for run in offline_runs(tmp_path)}) == 2


def test_disabled_never_imports_wandb(tiny, tmp_path):
    script = "import sys, cl_sweeps; cl_sweeps.run(*sys.argv[1:]); sys.exit('wandb' in sys.modules)"
    assert command(script, *tiny, "workers=1", f"store={tmp_path}", login={}).returncode == 0
    assert not (tmp_path / "wandb").exists()


@pytest.mark.parametrize("target", ["wandb.init", "wandb.Run.log", "wandb.Table", "wandb.Run.finish"])
def test_a_failing_call_costs_no_result(offline, tmp_path, monkeypatch, caplog, target):
    def fail(*_, **__):
        raise RuntimeError("broken")

    monkeypatch.setattr(target, fail)
    assert len(cl_sweeps.run(*offline, "epochs=1", f"store={tmp_path}")) == 1
    assert "W&B failed" in caplog.text
    if target == "wandb.Run.log":
        assert offline_runs(tmp_path)[0].exit_code == 0


def test_a_user_who_is_logged_in_goes_online(logged_in, two_runs, tmp_path, caplog):
    server = logged_in()
    cl_sweeps.run(*two_runs)
    assert "W&B failed" not in caplog.text
    ids = {json.loads(path.read_text())["id"] for path in tmp_path.glob("runs/*/wandb.json")}
    streams = [(name, sent) for name, sent in server.received if name.endswith("file_stream")]
    assert {name.split("/")[-2] for name, sent in streams if "loss/icf" in json.dumps(sent)} == ids
    assert not offline_runs(tmp_path)
    sent = json.dumps(server.received)
    assert not any(private in sent for private in (str(tmp_path), server.login["WANDB_API_KEY"], "tiny.npz"))
    assert all(variables.get("host") != socket.gethostname() for _, variables in server.received if variables)


def test_the_login_check_leaves_no_service_for_cluster_jobs_to_inherit(logged_in):
    logged_in()
    assert tracking.resolve_mode(Wandb(mode="auto", project="any", entity=None)).mode == "online"
    assert "WANDB_SERVICE" not in os.environ


def test_a_dead_server_is_waited_for_once_and_not_again_at_exit(two_runs, tmp_path):
    script = (
        "import sys; from cl_sweeps import cli; from cl_sweeps.tracking import tracker as tracking; "
        "tracking.TIMEOUT = 2; sys.exit(cli.main(sys.argv[1:]))"
    )
    with socket.socket() as dead:  # bound but not listening, so it refuses every connection
        dead.bind(("127.0.0.1", 0))
        done = command(script, *two_runs, "-m", login=login_at(dead.getsockname()[1]))
    assert (done.returncode, len(results(tmp_path)), done.stderr.count("W&B failed")) == (0, 2, 1), done.stderr
    assert [run.exit_code for run in offline_runs(tmp_path)] == [0, 0]
    assert "wandb sync" in done.stdout


def test_a_server_that_dies_during_a_run_does_not_hold_the_sweep(logged_in, two_runs, tmp_path, monkeypatch, caplog):
    logged_in(lambda operation: 503 if operation.endswith("file_stream") else 200)
    monkeypatch.setattr(tracking, "TIMEOUT", 5)
    assert len(cl_sweeps.run(*two_runs)) == 2
    assert "W&B failed during the end of a run" in caplog.text
    assert len(offline_runs(tmp_path)) == 1


def test_the_dashboard_is_saved_grouped_by_condition(logged_in, capsys):
    server = logged_in()
    assert dashboard.main(["--project", "mine"]) == 0
    (view,) = (variables for name, variables in server.received if name.startswith("UpsertView"))
    assert (view["entityName"], view["projectName"]) == ("team", "mine")
    assert "/team/mine?" in capsys.readouterr().out
    spec = json.loads(view["spec"])["section"]
    assert spec["runSets"][0]["grouping"] == [{"section": "run", "name": "group"}]
    assert [section["name"] for section in spec["panelBankConfig"]["sections"]] == list(dashboard.sections())


def test_the_dashboard_explains_a_missing_login_and_a_refusal(logged_in, capsys):
    assert dashboard.main([]) == 2
    assert "wandb login" in capsys.readouterr().err
    logged_in(lambda operation: 403 if operation.startswith("UpsertView") else 200)
    assert dashboard.main([]) == 1
    assert "did not save" in capsys.readouterr().err


def test_every_panel_shows_keys_that_runs_log(headline):
    runs = offline_runs(headline[0])
    history = [set(row) for run in runs for row in run.history]
    for panel in (panel for panels in dashboard.sections().values() for panel in panels):
        kind = type(panel).__name__
        if kind == "LinePlot":  # a curve needs both of its axes in one row
            pattern = panel.metric_regex or f"^{panel.y[0]}$"
            assert any(panel.x in row and any(re.search(pattern, key) for key in row) for row in history), panel
        elif kind == "WeavePanelSummaryTable":
            assert any(run.table(panel.table_name) for run in runs)
        else:
            for key in panel.metrics if kind == "BarPlot" else (panel.x, panel.y):
                assert key.name in (runs[0].config if type(key).__name__ == "Config" else runs[0].summary), panel

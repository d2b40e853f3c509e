import json
import os
import random
import re
import shlex
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, redirect_stdout
from io import StringIO
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import wandb
from commands import results
from mishaps import TESTS, Scene, wait_until
from wandb.sdk.lib.run_stopping import RunStopChecker
from wandb_mock import login_at, offline_runs, serving

import cl_sweeps
from cl_sweeps.cli import main
from cl_sweeps.settings import Wandb
from cl_sweeps.tracking import content, dashboard, session
from cl_sweeps.tracking.destination import settle

pytestmark = pytest.mark.filterwarnings("ignore::pydantic.PydanticDeprecatedSince20")  # in wandb-workspaces

AUTO = Wandb(mode="auto", project=None, entity=None)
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


def own_service():
    """An environment in which W&B starts a service process of its own."""
    environment = {name: value for name, value in os.environ.items() if name != "WANDB_SERVICE"}
    return environment | {"PYTHONPATH": os.pathsep.join(map(str, (TESTS, TESTS.parent)))}


def command(script, *arguments, login, cwd=None):
    arguments = [sys.executable, "-c", script, *map(str, arguments)]
    with TemporaryDirectory() as empty:  # W&B's commands write logs into the working folder
        options = {"env": own_service() | login, "cwd": cwd or empty, "capture_output": True, "text": True}
        return subprocess.run(arguments, timeout=200, **options)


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
    assert [(*row["condition"].split()[:2], row["finished"]) for row in rows] == [
        ("icf", f"lambda={weight}", 3) for weight in (0.1, 1, 5)
    ]
    accuracies = [result["final_accuracy"] for result in results(headline[0]) if result["lambda"] == 5]
    assert rows[2]["accuracy"] == pytest.approx(sum(accuracies) / 3)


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
    monkeypatch.undo()
    cl_sweeps.run(*offline, "epochs=1", f"store={tmp_path}")
    (run,) = offline_runs(tmp_path)
    assert run.history and "final_accuracy" in run.summary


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
    assert settle(AUTO).mode == "online"
    assert "WANDB_SERVICE" not in os.environ


def test_a_dead_server_is_waited_for_once_and_not_again_at_exit(two_runs, tmp_path):
    script = (
        "import sys; from cl_sweeps import cli; from cl_sweeps.tracking import session; "
        "session.Session.timeout = 2; sys.exit(cli.main(sys.argv[1:]))"
    )
    with socket.socket() as dead:  # bound but not listening, so it refuses every connection
        dead.bind(("127.0.0.1", 0))
        done = command(script, *two_runs, "-m", login=login_at(dead.getsockname()[1]))
    assert (done.returncode, len(results(tmp_path)), done.stderr.count("W&B failed")) == (0, 2, 1), done.stderr
    assert [run.exit_code for run in offline_runs(tmp_path)] == [0, 0]
    assert "wandb sync" in done.stdout


def assert_whole(server, store, *, sent_once=True):
    """The server has each finished run as one W&B run, with its settings, every row of its history and its scores."""
    found = results(store)
    assert len(server.runs) == len(found)
    for result in found:
        folder = store / "runs" / result["name"]
        run = server.runs[json.loads((folder / "wandb.json").read_text())["id"]]
        rows = json.loads((folder / "history.json").read_text())["rows"]
        assert (run.config["name"], run.config["seed"], run.exit_code) == (result["name"], result["seed"], 0)
        assert run.history[: len(rows)] == rows
        bins = [row["reliability/count"] for row in run.history[len(rows) :]]
        assert bins == [count for count in result["reliability"]["count"] if count]
        assert run.summary["final_accuracy"] == result["final_accuracy"]
        assert run.rows_received == len(run.history) or not sent_once


def sync(printed, server):
    program, *arguments = shlex.split(re.search("wandb sync .*", printed)[0])
    done = command("from wandb.cli.cli import cli; cli()", *arguments, login=server.login)
    assert (program, done.returncode) == ("wandb", 0), done.stderr


@pytest.fixture
def scene(tiny, tmp_path):
    return Scene(tiny, tmp_path)


def test_the_printed_command_uploads_every_run_whole(headline, tmp_path):
    store = shutil.copytree(headline[0], tmp_path / "on another machine")
    with serving() as server:
        sync(headline[1].replace(str(headline[0]), str(store)), server)
    assert_whole(server, store)
    assert b"accuracy deviation" in server.all_bytes


def test_a_sweep_killed_at_random_moments_is_uploaded_whole(scene, capsys):
    settings = ["wandb.mode=offline", "seed=1,2,3,4,5,6", "workers=2"]
    moments = random.Random(0)

    def activity():
        return {*scene.store.glob("wandb/open/*/wandb/*/*.wandb")}

    for _ in range(3):
        before = activity()
        with scene.command(*settings) as process:  # it ends by killing all of the command's processes
            wait_until(lambda before=before, process=process: activity() - before or process.poll() is not None)
            time.sleep(moments.uniform(0, 1.5))
    assert main([*scene.settings, *settings, "workers=1", "-m"]) == 0
    with serving() as server:
        sync(capsys.readouterr().out, server)
    assert_whole(server, scene.store)
    assert len(server.runs) == 6


def test_a_run_killed_after_its_result_is_written_again_from_the_store(two_runs, tmp_path, capsys):
    script = "import os, sys, wandb, cl_sweeps; wandb.Run.finish = lambda *_, **__: os._exit(9)"
    script += "; cl_sweeps.run(*sys.argv[1:])"
    assert command(script, *two_runs, "seed=1", login={}).returncode == 9
    assert (len(results(tmp_path)), offline_runs(tmp_path)) == (1, [])
    for _ in range(2):
        cl_sweeps.run(*two_runs, "seed=1")
        assert len(offline_runs(tmp_path)) == 1
    with serving() as server:
        sync(capsys.readouterr().out, server)
    assert_whole(server, tmp_path)


def test_a_resumed_run_replaces_its_failed_part_and_a_forced_one_gets_a_new_id(scene, capsys):
    settings = [*scene.settings, "wandb.mode=offline"]
    scene.order({"train 42": "raise"})
    assert main(settings) == 1
    (failed,) = offline_runs(scene.store)
    with serving() as server:
        sync(capsys.readouterr().out, server)
        scene.relent()
        assert main(settings) == 0
        sync(capsys.readouterr().out, server)
    (resumed,) = offline_runs(scene.store)
    assert (resumed.run.run_id, failed.exit_code) == (failed.run.run_id, 1)
    assert_whole(server, scene.store, sent_once=False)
    cl_sweeps.run(*settings, "force=true")
    assert len({run.run.run_id for run in offline_runs(scene.store)}) == 2


def test_a_run_resumed_online_sends_each_row_once(logged_in, scene):
    server = logged_in()
    scene.order({"train 42": "raise"})
    assert main([*scene.settings, "wandb.mode=auto"]) == 1
    scene.relent()
    assert main([*scene.settings, "wandb.mode=auto"]) == 0
    assert_whole(server, scene.store)
    assert not offline_runs(scene.store)


def test_an_online_run_that_cannot_finish_is_left_for_the_printed_command(
    logged_in, two_runs, tmp_path, monkeypatch, capsys
):
    server = logged_in()
    server.status = lambda operation: 503 if operation.endswith("file_stream") and len(server.runs) == 1 else 200
    monkeypatch.setattr(session.Session, "timeout", 5)
    cl_sweeps.run(*two_runs)
    assert [run.config["seed"] for run in offline_runs(tmp_path)] == [1]
    sync(capsys.readouterr().out, server)
    assert_whole(server, tmp_path)


def test_a_run_deleted_on_the_site_comes_back_under_a_new_id(logged_in, scene):
    server = logged_in()
    scene.order({"train 1": "raise"})
    assert main([*scene.settings, "wandb.mode=auto", "seed=1"]) == 1
    server.deleted.add(server.runs.popitem()[0])
    scene.relent()
    cl_sweeps.run(*scene.settings, "wandb.mode=auto", "seed=1,2")
    assert_whole(server, scene.store)
    assert not offline_runs(scene.store)


def test_the_stop_button_ends_one_run(logged_in, scene, capsys, monkeypatch):
    server = logged_in()
    server.stopped = lambda run: run.config["seed"] == 1
    monkeypatch.setitem(RunStopChecker.__init__.__kwdefaults__, "poll_interval", 0.05)
    catch_up = session.Session.catch_up

    def slowly(self, rows):
        catch_up(self, rows)
        if self.run.config["seed"] == 1:
            assert self.stop_button.wait(30)

    monkeypatch.setattr(session.Session, "catch_up", slowly)
    assert main([*scene.settings, "wandb.mode=auto", "seed=1,2", "-m"]) == 1
    assert "seed=1: it was stopped on W&B's site" in capsys.readouterr().out
    assert [result["seed"] for result in results(scene.store)] == [2]


@pytest.mark.parametrize("said", ["disabled", "offline"])
def test_wandbs_own_commands_are_obeyed_unless_typed_over(logged_in, two_runs, tmp_path, monkeypatch, said):
    server = logged_in()
    monkeypatch.chdir(tmp_path)
    assert settle(AUTO).mode == "online"  # as in a notebook that has used W&B before
    assert command("from wandb.cli.cli import cli; cli()", said, login={}, cwd=tmp_path).returncode == 0
    cl_sweeps.run(*two_runs, "seed=1", f"store={tmp_path / 'store'}")
    assert (server.received, len(offline_runs(tmp_path / "store"))) == ([], said == "offline")
    cl_sweeps.run(*two_runs, "seed=1", f"store={tmp_path / 'typed'}", "wandb.mode=online")
    assert_whole(server, tmp_path / "typed")


def test_wandbs_variables_are_obeyed_unless_typed_over(logged_in, two_runs, tmp_path, monkeypatch):
    server = logged_in()
    for name, value in {"PROJECT": "mine", "ENTITY": "lab", "TAGS": "a,b", "RUN_GROUP": "g", "MODE": "offline"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    cl_sweeps.run(*two_runs, "seed=1")
    cl_sweeps.run(*two_runs, "seed=2", "wandb.project=typed", "wandb.entity=me")
    runs = {run.config["seed"]: run.run for run in offline_runs(tmp_path)}
    assert (runs[1].project, runs[1].entity, list(runs[1].tags), runs[1].run_group) == ("mine", "lab", ["a", "b"], "g")
    assert (runs[2].project, runs[2].entity, server.received) == ("typed", "me", [])
    with pytest.raises(cl_sweeps.SettingError, match=r"wandb\.project"):
        cl_sweeps.run(*two_runs, "seed=3", "wandb.project=a/b")


@pytest.mark.parametrize("variable", [("WANDB_SWEEP_ID", "search"), ("WANDB_LAUNCH", "true")])
def test_runs_keep_their_own_ids_and_settings_under_an_agent(logged_in, two_runs, tmp_path, monkeypatch, variable):
    server = logged_in()
    (parameters := tmp_path / "parameters.yaml").write_text("seed: {value: 7}")
    monkeypatch.setenv(*variable)
    monkeypatch.setenv("WANDB_RUN_ID", "trial")
    monkeypatch.setenv("WANDB_SWEEP_PARAM_PATH", str(parameters))
    with wandb.init(dir=tmp_path) as own:
        cl_sweeps.run(*two_runs)
    assert (own.id, server.runs.pop("trial").config["seed"]) == ("trial", 7)
    assert_whole(server, tmp_path)
    assert wandb.setup().settings.sweep_id or wandb.setup().settings.launch


def test_a_replaced_run_is_not_uploaded_beside_its_successor(two_runs, tmp_path, capsys):
    cl_sweeps.run(*two_runs)
    cl_sweeps.run(*two_runs, "seed=1", "force=true")
    with serving() as server:
        sync(capsys.readouterr().out, server)
    assert_whole(server, tmp_path)
    assert len(list(tmp_path.glob("wandb/superseded/*/*.wandb"))) == 1


def test_an_interrupted_sweep_says_that_a_finished_run_is_missing(two_runs, monkeypatch, capsys):
    close = session.Session.close

    def interrupted(self, *, failed):
        close(self, failed=failed)
        raise KeyboardInterrupt

    monkeypatch.setattr(session.Session, "close", interrupted)
    assert main([*two_runs, "-m"]) == 130
    assert "W&B does not have all of 1 of the finished runs" in capsys.readouterr().out
    monkeypatch.undo()
    assert main([*two_runs, "-m"]) == 0
    assert "does not have" not in capsys.readouterr().out


def test_a_path_is_hidden_whether_or_not_it_exists_here():
    for path in ("ann/teacher.pt", "out/ann", r"ann\teacher.pt", "s3://ann/teacher", "timm/ann/teacher.pt"):
        assert content.without_paths(path).startswith("path-")
    names = ["timm/resnet18.a1_in1k", "hf-hub:lab/model", "resnet50.a1_in1k", "mine.Anchor"]
    assert content.without_paths(names) == names


SCRIPT = """
import socket, sys, types, wandb, cl_sweeps
socket.gethostname = lambda: "secret-host"
if sys.argv[1] == "notebook":
    wandb.Settings._jupyter = property(lambda _: True)
    notebook = {"root": "/home/secret", "path": "secret.ipynb", "name": "secret"}
    wandb.jupyter = types.SimpleNamespace(notebook_metadata=lambda *_: notebook)
    wandb.sdk.wandb_init._WandbInit.monkeypatch_ipython = lambda *_: None
for mode in ("online", "offline"):
    cl_sweeps.run(*sys.argv[2:], f"wandb.mode={mode}", f"store=secret-{mode}")
"""


@pytest.mark.parametrize("caller", ["script", "notebook"])
def test_no_path_user_or_host_is_sent_or_recorded(scene, tmp_path, caller):
    folders = [tmp_path / f"secret folder {number}" for number in (1, 2)]
    for folder in folders:
        folder.mkdir()
    (script := tmp_path / "secret_script.py").write_text(SCRIPT)
    settings = [*scene.settings, "epochs=1", "tasks=2", "+strategies.mishap.folder='{}','{}'".format(*folders)]
    with serving() as server:
        environment = own_service() | server.login | {"USER": "secret-user", "LOGNAME": "secret-user"}
        options = {"env": environment, "cwd": tmp_path, "text": True, "timeout": 200}
        sync(subprocess.check_output([sys.executable, script, caller, *settings], **options), server)
    assert len({run.config["strategies/mishap/folder"] for run in server.runs.values()}) == 2
    assert len(server.runs) == 4
    files = [path for path in tmp_path.glob("secret-offline/wandb/offline-run-*/**/*") if path.is_file()]
    for sent in (server.all_bytes, *(path.read_bytes() for path in files)):
        for private in ("secret", "tiny.npz", tmp_path.parent, TESTS.parent, sys.prefix, f'"{socket.gethostname()}"'):
            assert str(private).encode() not in sent
    for run in offline_runs(tmp_path / "secret-offline"):
        assert (run.run.host, run.run.git.commit) == ("", "")
        assert not run.kinds & {"stats", "output_raw", "artifact"}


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


@pytest.fixture(scope="module")
def on_domains(on_features, tmp_path_factory):
    """The store of a domain stream on an encoder from a file, which was evaluated during training."""
    store = tmp_path_factory.mktemp("domains")
    data, *settings = (setting for setting in on_features if setting != "wandb.mode=disabled")
    with np.load(data.removeprefix("data.path=")) as arrays:
        domains = {f"domain_{split}": np.arange(len(arrays[f"y_{split}"])) % 2 for split in ("train", "test")}
        np.savez(store / "domains.npz", **arrays, **domains)
    settings += ["benchmark=custom", "scenario=domains", "method=er", "eval_steps=5", "workers=1", "wandb.mode=offline"]
    cl_sweeps.run(*settings, f"data.path={store / 'domains.npz'}", f"store={store}")
    return store


def test_the_summary_has_every_score_and_nothing_has_the_encoders_path(on_domains, tmp_path_factory):
    (run,), (result,) = offline_runs(on_domains), results(on_domains)
    further = ("average_incremental_accuracy", "balanced_accuracy", "top5_accuracy", "forward_transfer")
    for name in (*further, "anytime_accuracy", "min_accuracy", "stability_gap", "class_accuracies"):
        assert run.summary[name] == result[name]
    assert list(map(sum, run.summary["confusion_matrix"])) == result["test_counts"]
    assert "task_il_accuracy" not in run.summary
    files = [path for path in on_domains.glob("wandb/offline-run-*/**/*") if path.is_file()]
    assert files and not any(os.fsencode(tmp_path_factory.getbasetemp()) in path.read_bytes() for path in files)


def test_every_panel_shows_keys_that_runs_log(headline, on_domains):
    runs = [*offline_runs(headline[0]), *offline_runs(on_domains)]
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
                held = (run.config if type(key).__name__ == "Config" else run.summary for run in runs)
                assert any(key.name in values for values in held), panel


def test_the_older_switch_disables_it_too(monkeypatch):
    monkeypatch.setenv("WANDB_DISABLED", "True")
    assert settle(Wandb(mode="auto", project=None, entity=None)) is None


def test_a_trial_is_one_run_however_often_it_is_promoted(offline, tmp_path):
    cl_sweeps.run(*offline, "method=er", "epochs=1", "tasks=3", "tune=4", f"store={tmp_path}")
    runs = offline_runs(tmp_path)
    assert sorted(run.run.job_type for run in runs) == ["er", "trial", "trial", "trial", "trial"]
    for run in (run for run in runs if run.run.job_type == "trial"):
        folder = tmp_path / "trials" / run.config["name"]
        rows, accuracies = (
            json.loads((folder / "history.json").read_text())["rows"],
            json.loads((folder / "trial.json").read_text())["accuracies"],
        )
        assert [row["step"] for row in run.history] == [row["step"] for row in rows]
        assert (run.exit_code, run.summary["trial/accuracy"]) == (0, accuracies[-1])
        assert not any(name.startswith("test/") for row in run.history for name in row)

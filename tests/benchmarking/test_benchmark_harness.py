"""The benchmark's workloads and bookkeeping. No figure here is compared with a target."""

import json
import sys
from importlib import import_module

import numpy as np
import pytest
from commands import make_job

from benchmarks import interfaces, pretrained, steps
from benchmarks.__main__ import main
from benchmarks.baseline import Outcome
from benchmarks.bench import Bench, Timing
from benchmarks.cases import CASES, DEFAULTS, INTERFACES, select
from benchmarks.figures import Figure
from benchmarks.process import CommandFailed, Usage, run_python
from benchmarks.workloads import shortened, write_images


def test_a_case_times_the_same_runs_on_both_sides(tiny, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("CL_SWEEPS_CACHE", str(tmp_path))  # restored afterwards: main() sets it
    monkeypatch.setattr(steps, "matmul_rate", lambda device, precision: 1e11)
    assert main(["quick-er", *tiny, "workers=1", "--json", str(tmp_path / "bench.json")]) == 0
    saved = json.loads((tmp_path / "bench.json").read_text())
    case = saved["cases"]["quick-er"]
    product, plain = case["sides"]["product"], case["sides"]["plain"]
    assert saved["format"] == 1
    assert (product["runs"], product["steps"]) == (plain["runs"], plain["steps"]) == (2, 60)
    assert 0 < product["without_start_up_s"] < product["command_s"]
    whole, work = case["figures"][:2]
    assert (whole["value"], whole["at_least"]) == (plain["command_s"] / product["command_s"], 3)
    assert work["value"] == plain["without_start_up_s"] / product["without_start_up_s"]
    assert "synthetic" in capsys.readouterr().out


@pytest.mark.parametrize("case", INTERFACES)
def test_the_commands_of_each_interface_succeed(tiny, tmp_path, monkeypatch, case):
    """They run in this process, which saves their start-up."""
    commands = []

    def run_here(flag, program, *arguments):
        commands.append(program)
        if flag == "-m":
            homes = {"cl_sweeps": "cl_sweeps.cli", "cl_sweeps.report": "cl_sweeps.report.__main__"}
            assert import_module(homes.get(program, program)).main(list(arguments)) == 0
        else:
            monkeypatch.setattr(sys, "argv", [flag, *arguments])
            exec(program, {})
        return Usage(6, 1)

    monkeypatch.setenv("CL_SWEEPS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(interfaces, "run_python", run_here)
    monkeypatch.setattr(interfaces, "importing_torch", lambda: 2)
    smaller = {"readme": [*tiny, "seed=0", "lambda=1"], "tune": [*tiny, "tune=2", "seed=0"], "python": tiny}
    report = CASES[case](Bench(tmp_path, {}, 0.01, [*smaller.get(case, ["device=cpu", "threads=1"]), "workers=1"]))
    assert [figure.value for figure in report.figures if "importing torch" in figure.name] == [3] * len(commands)
    assert list(tmp_path.glob("*/runs/*/result.json"))


@pytest.mark.parametrize(("words", "named"), [(["swep"], "no case 'swep'"), (["--size", "0"], "--size")])
def test_bad_input_is_named(words, named, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("CL_SWEEPS_CACHE", str(tmp_path))
    assert main(words) == 2
    assert named in capsys.readouterr().err


def test_the_timed_parts_of_a_run_are_all_reached_and_do_not_overlap(tiny, tmp_path):
    seconds = steps.seconds_by_part(make_job(*tiny, "method=er", "tasks=2"), tmp_path)
    whole = seconds.pop("whole")
    assert set(seconds) == {"steps", "probes", "test passes", "preparing readouts", "planning", "checkpoints"}
    assert 0 < sum(seconds.values()) < whole


def test_default_sets_name_real_cases_of_their_device():
    assert all(name.startswith("gpu-") for name in select(DEFAULTS["cuda"]))
    assert not any(name.startswith(("gpu-", "full-", "encoder-", "permuted-")) for name in select(DEFAULTS["cpu"]))
    assert select(["*"]) == list(CASES)


def test_a_workload_at_full_length_is_the_real_protocol():
    workload = shortened("er", batches=1000, epochs=50)
    assert workload.train == (4992,) * 10
    assert workload.test == 998
    assert "buffer=200" in workload.overrides


def test_real_images_keep_their_labels(tmp_path):
    labels = np.tile(np.arange(10), 20)
    images = np.broadcast_to(labels[:, None, None, None], (200, 32, 32, 3)).astype(np.uint8)
    np.savez(tmp_path / "real.npz", x_train=images, y_train=labels, x_test=images + 100, y_test=labels)
    write_images(tmp_path / "cut.npz", shortened("er", batches=1, epochs=1), tmp_path / "real.npz")
    with np.load(tmp_path / "cut.npz") as cut:
        assert np.bincount(cut["y_train"]).tolist() == [16] * 10
        assert (cut["x_train"][:, 0, 0, 0] == cut["y_train"]).all()
        assert cut["x_test"][:, 0, 0, 0].tolist() == list(range(100, 110))


def test_counted_operations_are_those_of_resnet18(tmp_path, monkeypatch):
    monkeypatch.setattr(steps, "matmul_rate", lambda device, precision: 100)
    bench = Bench(tmp_path, {}, 1, ["device=cpu"])
    flops = bench.share_of_limit(shortened("er", batches=1, epochs=1), steps_per_second=1)
    forward = 2 * 555.4e6  # its multiply-adds on a 32×32 image
    assert flops == pytest.approx(3 * forward * (32 + 32), rel=0.01)


def test_timing_separates_start_up_and_evaluation():
    timing = Timing(Usage(14, 1), 10, [Outcome(20, 5, 4, 1), Outcome(40, 5, 6, 1)])
    assert (timing.start_up, timing.training, timing.accuracy, timing.steps) == (4, 8, 30, 10)
    assert (timing.first_run().usage.seconds, timing.first_run().work) == (8, 4)


def test_a_missed_target_is_shown_as_missed():
    assert "MISSED" in str(Figure("ratio", 2.39, "x", at_least=2.4))
    assert "MISSED" in str(Figure("time", 1.01, " s", at_most=1))
    assert "met" in str(Figure("ratio", 2.4, "x", at_least=2.4))


def test_peak_memory_includes_child_processes():
    child = "import time; held = b'x' * 200_000_000; time.sleep(1)"
    usage = run_python(
        "-c", f"import subprocess; held = b'x' * 200_000_000; subprocess.run({[sys.executable, '-c', child]})"
    )
    assert 400e6 < usage.peak_bytes < 500e6


def test_a_failed_command_shows_its_output():
    with pytest.raises(CommandFailed, match="exited with 1:\nthe cause"):
        run_python("-c", "raise SystemExit('the cause')")


def test_the_plain_sweep_counts_the_encoder_for_every_run_and_start_up_once(tmp_path, monkeypatch):
    def baseline(workload, *program):
        if program[-1] == "features.npy":
            return Timing(Usage(5, 1), 2, [Outcome(70, seconds=2)])
        return Timing(Usage(104, 1), 101, [Outcome(70, seconds=101, encoder_seconds=100)])

    bench = Bench(tmp_path, {}, 1, [], ranpac_size=300)
    runs = [Outcome(60 if method == "slda" else 70, method=method) for method in pretrained.METHODS]
    bench.baseline, bench.product = baseline, lambda workload, empty_cache: Timing(Usage(10, 1), 5, runs)
    monkeypatch.setattr(pretrained, "features_at_hand", lambda bench: "features.npy")
    monkeypatch.setattr(pretrained, "about", lambda bench, workload, note: " ".join(workload.overrides))
    report = pretrained.sweep(bench)
    assert report.figures[0].value == (3 + 25 * (100 + 2)) / 10
    assert [figure.name for figure in report.figures if "MISSED" in str(figure)] == ["difference in accuracy, slda"]
    assert "strategies.ranpac.size=300" in report.about

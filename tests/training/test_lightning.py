"""Lightning's hooks, `log`, callbacks and loggers are real, or refused by name."""

import pandas as pd
import pytest
import torch
from commands import make_job
from helpers import Stopped, check_resume, own, train, weights
from lightning.pytorch import Callback

from cl_sweeps import SettingError, Strategy
from cl_sweeps.errors import TrainingError
from cl_sweeps.sweep import work
from cl_sweeps.training.blocks import capturable

STEPS = 28  # two tasks of two epochs of seven


@pytest.fixture
def short(tiny):
    return [*tiny, "method=er", "tasks=2", "precision=fp32"]


def callback(kind):
    path = f"lightning.pytorch.callbacks.{kind}" if isinstance(kind, str) else f"{kind.__module__}.{kind.__name__}"
    return f"+callbacks.own._target_={path}"


class Listens(Callback):
    def __init__(self):
        super().__init__()
        self.heard = []

    def on_train_batch_start(self, trainer, module, batch, index):
        self.heard.append(trainer.global_step)

    def on_before_backward(self, trainer, module, loss):
        self.heard.append("before backward" if loss.requires_grad else None)

    def on_after_backward(self, trainer, module):
        self.heard.append("after backward" if module.network.head.weight.grad.any() else None)

    def on_before_optimizer_step(self, trainer, module, optimizer):
        self.heard.append("step" if optimizer.param_groups[0]["params"][0].grad.any() else None)

    def on_before_zero_grad(self, trainer, module, optimizer):
        self.heard.append("zero")

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        self.heard.append("end" if outputs["loss"] > 0 else None)


class ListeningStrategy(Listens, Strategy):
    capturable = True


@pytest.mark.parametrize("setting", [callback(Listens), own(ListeningStrategy)])
def test_step_hooks_fire_at_every_step_and_change_nothing(short, setting):
    loop, plain = train(*short, setting), train(*short)
    listener = loop.learner.callbacks.get("own") or loop.learner.strategy["own"]
    hooks = ["before backward", "after backward", "step", "zero", "end"]
    assert listener.heard == [heard for step in range(STEPS) for heard in (step, *hooks)]
    assert loop.progress.history == plain.progress.history
    assert not capturable(loop.learner)


class ClipsThroughLightning(Callback):
    def on_before_optimizer_step(self, trainer, module, optimizer):
        module.clip_gradients(optimizer, gradient_clip_val=0.1, gradient_clip_algorithm="norm")


def test_a_hook_can_change_the_gradient(short):
    clipped = weights(*short, callback(ClipsThroughLightning))
    torch.testing.assert_close(clipped, weights(*short, "optimizer.clip=0.1"), atol=1e-4, rtol=1e-3)
    assert not torch.allclose(clipped, weights(*short), atol=1e-2)


class Logs(Strategy):
    def begin_task(self, learner):
        self.log("begun", learner.task.number)

    def after_step(self, step):
        self.log("position", step["position"])

    def on_train_epoch_end(self, trainer, module):
        module.log_dict({"epochs": trainer.current_epoch + 1, "undefined": float("nan")})

    def end_task(self, learner):
        learner.log("step", -1)


def test_log_reaches_the_history_from_any_hook(short, tmp_path):
    history = pd.DataFrame(train(*short, own(Logs)).progress.history)
    assert history["begun"].dropna().tolist() == [1, 2]
    assert history["position"].dropna().tolist() == [3] * 4
    assert history["epochs"].dropna().tolist() == [1, 2, 1, 2]
    assert history["logged/step"].dropna().tolist() == [-1, -1]
    assert "undefined" not in history
    check_resume([*short, own(Logs)], tmp_path)


class AttachesAScheduler(Strategy):
    def on_train_start(self, trainer, module):
        self.scheduler = torch.optim.lr_scheduler.StepLR(trainer.optimizers[0], 1)


class HalvesTheRate(Strategy):
    def on_train_epoch_end(self, trainer, module):
        trainer.optimizers[0].param_groups[0]["lr"] *= 0.5


class ReplacesTheRate(Strategy):
    def on_train_epoch_start(self, trainer, module):
        module.optimizer.param_groups[0]["lr"] = 0.001


class ReturnsAScheduler(Strategy):
    def optimizers(self, learner):
        optimizer = torch.optim.SGD(learner.network.head.parameters())
        return [optimizer, torch.optim.lr_scheduler.StepLR(optimizer, 1)]


class Validates(Strategy):
    def on_validation_epoch_end(self, trainer, module):
        pass


class Configures(Strategy):
    def configure_optimizers(self):
        pass


class SavesForLightning(Callback):
    def on_save_checkpoint(self, trainer, module, checkpoint):
        pass


class Stops(Callback):
    def on_train_epoch_end(self, trainer, module):
        trainer.should_stop = True


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        *((own(kind), "optimizer.schedule=") for kind in (AttachesAScheduler, HalvesTheRate, ReplacesTheRate)),
        (own(ReturnsAScheduler), "no scheduler"),
        (own(Validates), "on_validation_epoch_end would never be called"),
        (own(Configures), "configure_optimizers would never be called"),
        (callback(SavesForLightning), "on_save_checkpoint would never be called"),
        (callback(Stops), "should_stop"),
        (callback(Logs), "list it under strategies"),
        *(
            (callback(name), f"{name} cannot work")
            for name in ("EarlyStopping", "ModelCheckpoint", "BackboneFinetuning")
        ),
    ],
)
def test_what_cannot_work_is_refused_by_name(short, setting, message):
    with pytest.raises((SettingError, TrainingError), match=message):
        train(*short, setting)


class ShrinksByItsCount(Callback):
    def __init__(self):
        self.count = 0

    def on_after_backward(self, trainer, module):
        self.count += 1
        module.network.head.weight.grad /= self.count


class SavesItsCount(ShrinksByItsCount):
    def state_dict(self):
        return {"count": self.count}

    def load_state_dict(self, state):
        self.count = state["count"]


class CountsFromEachFit(ShrinksByItsCount):
    def on_train_start(self, trainer, module):
        self.count = 0


@pytest.mark.parametrize("kind", [ShrinksByItsCount, SavesItsCount, CountsFromEachFit])
def test_a_callback_with_state_resumes_exactly(short, kind, tmp_path):
    check_resume([*short, callback(kind)], tmp_path)


def test_lightnings_rate_monitor_sees_the_planned_rate(short):
    history = train(*short, callback("LearningRateMonitor"), "lr=0.5", "optimizer.milestones=[0.5]").progress.history
    assert [row["lr-SGD"] for row in history if "lr-SGD" in row] == pytest.approx([0.5, 0.05] * 2)


@pytest.mark.parametrize("name", ["DeviceStatsMonitor", "ModelSummary"])
def test_lightnings_other_monitors_change_nothing(short, name):
    assert torch.equal(weights(*short, callback(name)), weights(*short))


def killed_and_resumed(folder, *settings):
    def kill(row, share):
        if row["step"] == STEPS:
            raise Stopped

    with pytest.raises(Stopped):
        train(*settings, "checkpoint_seconds=0", checkpoint=folder / "checkpoint.pt", listener=kill)
    loop = train(*settings, checkpoint=folder / "checkpoint.pt")
    assert loop.progress.resumes == 1
    return pd.DataFrame(loop.progress.history)


@pytest.mark.parametrize("setting", ["logger=csv", "++logger={_target_:lightning.pytorch.loggers.CSVLogger,name:mine}"])
def test_a_csv_logger_has_the_whole_history_once(short, setting, tmp_path):
    history = killed_and_resumed(tmp_path, *short, setting)
    (path,) = tmp_path.glob("logs/**/metrics.csv")
    pd.testing.assert_frame_equal(pd.read_csv(path)[history.columns], history, check_dtype=False)


def test_tensorboards_steps_run_on_over_tasks_and_resumes(short, tmp_path):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    history = killed_and_resumed(tmp_path, *short, "logger=tensorboard")
    events = reader.EventAccumulator(str(tmp_path / "logs")).Reload().Scalars("loss/total")
    assert [event.step for event in events] == [7, 14, 21, 28]
    assert [event.value for event in events] == pytest.approx(history["loss/total"].dropna().tolist())


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("_target_:lightning.pytorch.loggers.WandbLogger", "wandb.mode"),
        ("_target_:lightning.pytorch.loggers.CSVLogger,save_dir:elsewhere", "logger.save_dir"),
        ("_target_:lightning.pytorch.loggers.CSVLoger", "could not be imported"),
    ],
)
def test_a_bad_logger_is_refused_before_launch(short, spec, message):
    with pytest.raises(SettingError, match=message):
        work.check(make_job(*short, f"++logger={{{spec}}}"))


def test_a_stray_checkpoint_of_lightnings_is_not_loaded_under_slurm(short, tmp_path, monkeypatch):
    (tmp_path / "hpc_ckpt_1.ckpt").write_text("another program's")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_NTASKS", "1")
    monkeypatch.setenv("SLURM_JOB_NAME", "sweep")
    assert train(*short, checkpoint=tmp_path / "checkpoint.pt").progress.steps == STEPS

"""Train a search's trial up to its stop, and record its scores."""

from cl_sweeps import metrics
from cl_sweeps.errors import Diverged
from cl_sweeps.store.layout import Run, TrialScores
from cl_sweeps.store.result import finite
from cl_sweeps.sweep.record import weights_sha256
from cl_sweeps.training.loop import TaskLoop


def train_to_stop(run: Run, loop: TaskLoop) -> None:
    diverged = None
    try:
        loop.run()
    except Diverged as error:
        diverged = str(error).partition(". Lower")[0]
    except Exception:  # a solver or a check may meet the spoilt weights before a loss does
        if all(weights.isfinite().all() for weights in loop.learner.network.parameters()):
            raise
        diverged = f"the weights are not finite in task {loop.learner.task.number}"
    save(run, loop, diverged)


def save(run: Run, loop: TaskLoop, diverged: str | None) -> None:
    learner, progress = loop.learner, loop.progress
    matrix = [task[learner.settings.readout]["accuracies"] for task in progress.scores.get("validation", [])]
    steps_by_task = {row["task"]: int(row["step"]) for row in progress.history}
    steps = [steps_by_task[task] for task in range(1, len(matrix) + 1)]
    scores = TrialScores(
        tasks=len(learner.scenario.tasks),
        accuracies=[metrics.final_accuracy([row]) for row in matrix],
        accuracy_matrix=matrix,
        steps=steps if diverged is None else [*steps, progress.steps],
        diverged=diverged,
        weights_sha256=weights_sha256(learner.network),
    )
    run.write("history", {"rows": finite(progress.history)})
    run.write("trial", scores.model_dump())
    run.prune()

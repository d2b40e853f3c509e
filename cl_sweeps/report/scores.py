"""What each column of numbers means, and which way is better. docs/metrics.md has the formulas."""

from dataclasses import dataclass, replace

from cl_sweeps.store import result
from cl_sweeps.store.result import Score

HIGHER, LOWER = "higher is better", "lower is better"
NLL = Score("NLL", ("nll",))


@dataclass(frozen=True)
class Meaning:
    definition: str
    direction: str = ""  # HIGHER, LOWER, or nothing where neither is better
    name: str = ""  # of a score, in a sentence


SCORES = {
    result.ACCURACY: Meaning(
        "Accuracy after the last task, with no task label: the mean over the tasks, in percent.", HIGHER, "accuracy"
    ),
    result.ALL_IMAGES: Meaning(
        "Accuracy after the last task with each image weighed alike, in percent.", HIGHER, "accuracy over all images"
    ),
    result.BALANCED: Meaning(
        "Accuracy after the last task with each class weighed alike, in percent.", HIGHER, "balanced accuracy"
    ),
    result.TASK_IL: Meaning(
        "Accuracy after the last task when the task is given, so that only its classes compete, in percent.",
        HIGHER,
        "task-IL accuracy",
    ),
    result.FORGETTING: Meaning(
        "How far an earlier task's accuracy has fallen from its highest by the end: the mean over them, in points.",
        LOWER,
        "forgetting",
    ),
    result.ECE: Meaning(
        "Expected calibration error: the gap between confidence and accuracy over 15 bins, "
        "as a mean over the tasks, in percent.",
        LOWER,
        "expected calibration error",
    ),
    NLL: Meaning("The mean negative log-probability of the true class.", LOWER, "negative log-likelihood"),
    result.INCREMENTAL: Meaning(
        "The accuracy over all classes seen so far, averaged over the ends of the tasks, in percent.",
        HIGHER,
        "average incremental accuracy",
    ),
    result.TOP5: Meaning(
        "The share of images whose class is among the five highest outputs, in percent.", HIGHER, "top-5 accuracy"
    ),
    result.FORWARD_TRANSFER: Meaning(
        "Accuracy on a domain just before it is learned, minus the untrained network's, in points.",
        HIGHER,
        "forward transfer",
    ),
    result.ANYTIME: Meaning(
        "The accuracy on the tasks begun, averaged over the evaluations during training, in percent.",
        HIGHER,
        "anytime accuracy",
    ),
    result.MIN_ACCURACY: Meaning(
        "Each earlier task's lowest accuracy since it was learned: the mean over them, in percent.", HIGHER, "min-ACC"
    ),
    result.WORST_CASE: Meaning(
        "Worst-case accuracy: min-ACC, with the last task's final accuracy counted in, in percent.", HIGHER, "WC-ACC"
    ),
    result.STABILITY_GAP: Meaning(
        "The earlier tasks' deepest fall in accuracy during a new task: the mean over the changes of task, in points.",
        LOWER,
        "stability gap",
    ),
}
SCORES |= {
    score.on_validation(): replace(
        SCORES[score],
        definition=f"{SCORES[score].definition} Measured on the validation images.",
        name=f"validation {SCORES[score].name}",
    )
    for score in (result.ACCURACY, result.ALL_IMAGES, result.BALANCED)
}
BY_TITLE = {score.title: score for score in SCORES}

OTHER_COLUMNS = {
    "n": Meaning("The number of seeds behind the row."),
    "gap": Meaning("The condition's score minus that of the one it is held against: the mean over their seeds."),
    "95% interval": Meaning("The 95% confidence interval of the gap, not adjusted for the number of tests."),
    "adjusted p": Meaning(
        "The p-value of a two-sided paired t-test, adjusted over the table's tests. Below 0.05 is significant."
    ),
    "seconds": Meaning("The time that a run spent training.", LOWER),
    "ms a step": Meaning("Training time per optimiser step, with the work between tasks spread over them.", LOWER),
    "lowest": Meaning("The final accuracy of the weakest class, in percent.", HIGHER),
    "median": Meaning("The median of the classes' final accuracies, in percent.", HIGHER),
    "highest": Meaning("The final accuracy of the strongest class, in percent.", HIGHER),
    "norm": Meaning("The norm of the weighted term's gradient over the network's parameters."),
    "norm / that of ce": Meaning("That norm over the norm of cross-entropy's gradient. Above 1, the term dominates."),
    "cosine with ce": Meaning("The cosine between the term's gradient and cross-entropy's. Below 0, they oppose."),
    "winner's validation": Meaning(
        "The winning trial's final accuracy on the validation images, in percent. Being the highest, it is flattered.",
        HIGHER,
    ),
    "preset's validation": Meaning("The same for the trial with the method's preset.", HIGHER),
}
BY_PREFIX = {
    "on ": Meaning("Accuracy on this domain after the last task, in percent.", HIGHER),
    "after task ": Meaning("Accuracy on the validation images of the tasks so far, in percent.", HIGHER),
}


def meaning(column: str) -> Meaning | None:
    """For a column of a section's tables. Those of the paper's table have theirs in `Table.headings`."""
    if column in BY_TITLE:
        return SCORES[BY_TITLE[column]]
    by_prefix = (found for prefix, found in BY_PREFIX.items() if column.startswith(prefix))
    return OTHER_COLUMNS.get(column) or next(by_prefix, None)

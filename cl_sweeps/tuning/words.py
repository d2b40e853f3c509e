"""What a tuning command says of its searches."""

from collections.abc import Iterator

from cl_sweeps.config.study import written
from cl_sweeps.store.searches import SearchRecord
from cl_sweeps.tuning.schedule import PRESET
from cl_sweeps.tuning.search import in_words

EDGE = 0.05  # a winner within this share of an interval's end may have better values beyond it


def plans(records: list[SearchRecord]) -> Iterator[str]:
    for record in records:
        ranges = ", ".join(f"{name} ({dimension})" for name, dimension in record.space.items())
        if not ranges:
            yield f"{record.label} has nothing to tune."
        else:
            yield f"Tuning {record.label}, in {record.budget} trials: {ranges}.{' Done.' if record.chosen_at else ''}"
    yield from dict.fromkeys(protocol(record) for record in records if record.space)


def protocol(record: SearchRecord) -> str:
    images = "the data's validation images"
    if not isinstance(record.validation, str):
        images = f"{100 * record.validation:g}% of the training images, held out"
    seeds = f"seed={','.join(map(str, record.seeds))}"
    stops = f" Weak ones stop after task {' or '.join(map(str, record.stops))} of {record.tasks}."
    return f"Trials run with {seeds}, and are scored on {images}.{stops if record.stops else ''}"


def outcome(record: SearchRecord) -> Iterator[str]:
    if record.winner is None:
        return
    winner, preset = record.trials[record.winner], record.trials[PRESET]
    score = f"{winner.accuracies[-1]:.1f}% on validation images"
    if record.winner == PRESET:
        yield f"{record.label}: the preset is the best of {len(record.trials)} trials, with {score}."
        for name, dimension in record.space.items():
            if not dimension.holds(value := preset.values.get(name)):
                yield f"  Its {name}={written(value)} is outside the range ({dimension}). The final runs use it."
        return
    against = "The preset diverged" if preset.diverged else f"The preset has {preset.accuracies[-1]:.1f}%"
    yield (
        f"{record.label}: {in_words(winner.values)} is the best of {len(record.trials)} trials, "
        f"with {score}. {against}."
    )
    for name, dimension in record.space.items():
        if dimension.choices is None:
            position = dimension.position(winner.values[name])
            if position > 1 - EDGE or (position < EDGE and dimension.low != 0):
                yield f"  Its {name} is at the edge of its range ({dimension}). A wider one may hold better values."

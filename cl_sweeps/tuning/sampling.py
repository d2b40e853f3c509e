"""What to try next. It depends only on the search's seed and on the scores of earlier waves, never on timing."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.exceptions import ExperimentalWarning
from optuna.samplers import BaseSampler, QMCSampler, RandomSampler, TPESampler

from cl_sweeps.config.ranges import Dimension, Values
from cl_sweeps.seeds import derive
from cl_sweeps.settings import Tuning

ATTEMPTS = 200  # at values that are new. A space of a few choices runs out of them
ROUNDING = 0.01  # the share of its interval by which a value may move to lose digits


def proposals(
    space: Mapping[str, Dimension], tuning: Tuning, tried: Sequence[Values], scores: Sequence[float]
) -> Iterator[Values]:
    """One wave of values, all different, after those `tried`. `scores` are those of earlier waves' trials."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    seed = derive(tuning.seed, "wave", len(scores)) % 2**32
    distributions = {name: distribution(dimension) for name, dimension in space.items()}
    study = random = new_study(RandomSampler(seed))
    if tuning.sampler == "tpe" and not scores:  # random points would leave gaps, and repeat each other
        with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
            study = new_study(QMCSampler(scramble=True, seed=seed))
        study.tell(study.ask(distributions), 0)  # it learns the space from a first trial, which is not used
    elif tuning.sampler == "tpe":
        study = new_study(TPESampler(seed=seed, n_startup_trials=0))
        for values, score in zip(tried, scores, strict=True):
            if all(dimension.holds(values.get(name)) for name, dimension in space.items()):  # a preset may lie outside
                study.enqueue_trial({name: as_sampled(values[name], space[name]) for name in space})
                study.tell(study.ask(distributions), score)
    seen = list(tried)
    while True:
        for source in (study, *[random] * ATTEMPTS):
            values = {name: as_tried(value, space[name]) for name, value in source.ask(distributions).params.items()}
            if values not in seen:
                break
        else:
            return
        seen.append(values)
        yield values


def new_study(sampler: BaseSampler) -> optuna.Study:
    return optuna.create_study(direction="maximize", sampler=sampler)


def distribution(dimension: Dimension) -> BaseDistribution:
    if dimension.choices is not None:
        return CategoricalDistribution(range(len(dimension.choices)))
    low, high = dimension.ends
    if dimension.whole:
        return IntDistribution(int(low), int(high), log=dimension.log)
    return FloatDistribution(low, high, log=dimension.log)


def as_sampled(value: Any, dimension: Dimension) -> Any:
    return value if dimension.choices is None else dimension.choices.index(value)


def as_tried(value: Any, dimension: Dimension) -> Any:
    """With few digits, so that a paper can state exactly what was trained."""
    if dimension.choices is not None:
        return dimension.choices[value]
    if dimension.whole:
        return value
    for digits in range(2, 17):
        rounded = float(f"{value:.{digits}g}")
        if dimension.holds(rounded) and abs(dimension.position(rounded) - dimension.position(value)) <= ROUNDING:
            return rounded
    return value

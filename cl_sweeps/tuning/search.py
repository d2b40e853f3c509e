"""The search for one condition. Its choices follow from the store alone, so repeating it makes them again."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from statistics import fmean

from cl_sweeps.config.composer import Composed
from cl_sweeps.config.ranges import Values
from cl_sweeps.config.space import Space
from cl_sweeps.settings import SweepOptions
from cl_sweeps.store.job import Job, digest, name_start
from cl_sweeps.store.layout import Store
from cl_sweeps.store.searches import SearchRecord, TrialRecord, read_search, search_file, write_search
from cl_sweeps.sweep.inputs import scenario_of
from cl_sweeps.sweep.jobs import JobList
from cl_sweeps.tuning.schedule import FEWEST_KEPT, PRESET, kept_count, promise, ranked, stops_for, waves

Round = list[tuple[Job, str]]  # jobs to train up to their stops, with their labels

VALIDATION = 0.1  # unless the user gives a share
MOST_REPEATS = 100  # of runs that have been tried, among a wave's proposals


def as_trial(space: Space, values: Values, seed: int) -> Composed:
    validation = space.job.config.validation or VALIDATION
    unwatched = ["eval_steps=0", "eval_images=null", "diagnostics_every=0"]  # these would only cost time
    return space.compose(values, f"seed={seed}", f"validation={validation}", *unwatched)


def as_final(space: Space, values: Values, seed: int) -> Composed:
    return space.compose(values, f"seed={seed}", "validation=0")


class Search:
    def __init__(
        self, space: Space, preset: Job, label: str, seeds: list[int], listed: JobList, options: SweepOptions
    ) -> None:
        """`preset` is a final run as it would be without tuning, and `seeds` are the trials'."""
        self.space, self.listed, self.options = space, listed, options
        self.store = Store(options.store)
        self.first = listed.make_job(as_trial(space, {}, seeds[0])) if space.dimensions else preset
        stream = self.first.settings.stream
        tasks = len(scenario_of(listed.dataset(self.first.source), stream, None).tasks)
        stops = stops_for(tasks) if options.tuning.stopping else []
        ranges = {name: dimension.model_dump() for name, dimension in space.dimensions.items()}
        key = digest([preset.condition, self.first.condition, ranges, options.tuning.model_dump(), seeds, stops])
        self.stem = f"{name_start(preset.settings.plain())}-{key}"  # shared by the same search at other budgets
        self.record = SearchRecord(
            name=f"{self.stem}-n{options.tune}",
            label=" ".join(word for word in label.split(" ") if word.partition("=")[0] not in space.dimensions),
            preset=preset.condition,
            space=space.dimensions,
            budget=options.tune or 1,
            sampler=options.tuning.sampler,
            seeds=seeds,
            validation=stream.validation,
            tasks=tasks,
            stops=stops,
            trials=[],
        )
        self.jobs: list[list[Job]] = []  # of each trial, with the stop that it was last sent to
        if not options.force and (path := search_file(self.store, self.record.name)).exists():
            stored = read_search(path)
            self.record = stored if stored.chosen_at else self.record

    @property
    def ended(self) -> bool:
        return self.record.chosen_at is not None

    @property
    def chosen(self) -> Values:
        """What the final runs are given. Nothing, if the preset has won."""
        return self.record.trials[self.record.winner].values if self.record.winner else {}

    def extremes(self) -> list[Job]:
        """The preset's trial, and one at each end of each range."""
        ends = [{name: value} for name, dimension in self.space.dimensions.items() for value in dimension.extremes()]
        return [self.first, *(self.make_job(values, self.record.seeds[0]) for values in ends)]

    def make_job(self, values: Values, seed: int) -> Job:
        return self.listed.make_job(as_trial(self.space, values, seed))

    def rounds(self) -> Iterator[Round]:
        """Train each round before asking for the next. After the last, the search has ended, or all have diverged."""
        record = self.record
        if not record.space:
            self.end(None)
            return
        first_stop, *later = [*record.stops, record.tasks]
        for wave in waves(record.budget):
            for values in islice(self.proposed(wave), len(wave) + MOST_REPEATS):
                self.add_trial(values)
                if len(record.trials) == wave.stop:
                    break
            yield from self.take_to(first_stop, range(wave.start, len(record.trials)))
            if len(record.trials) < wave.stop:  # the space has no more to offer
                break
        count = len(record.trials)
        going = set(range(count))
        for stop_number, stop in enumerate(later):
            count = kept_count(count, stop_number)
            # The preset goes on whatever its start, so that a winner has beaten it on the whole stream.
            going = {PRESET, *ranked(going, record.trials)[:count]}
            yield from self.take_to(stop, going)
        while stand_ins := self.stand_ins():
            yield from self.take_to(record.tasks, stand_ins)
        if best := ranked(range(len(record.trials)), record.trials):
            self.end(best[0])

    def proposed(self, wave: range) -> Iterator[Values]:
        """What was proposed for this wave before comes first, so that no new release of Optuna can discard trials."""
        tried = [trial.values for trial in self.record.trials] or [self.space.preset]
        scores = [trial.promise for trial in self.record.trials]
        if wave.start == PRESET:
            yield self.space.preset
        paths = [] if self.options.force else self.store.root.glob(f"searches/{self.stem}-n*.json")
        stored = max((read_search(path).trials for path in paths), key=len, default=[])
        yield from (trial.values for trial in stored[max(wave.start, PRESET + 1) : wave.stop])

        from cl_sweeps.tuning.sampling import proposals

        yield from proposals(self.record.space, self.options.tuning, tried, scores)

    def add_trial(self, values: Values) -> None:
        """Unless it would repeat one. Other values can give the same run, as two momenta do under Adam."""
        jobs = [self.make_job(values if self.jobs else {}, seed) for seed in self.record.seeds]
        runs = [job.name for job in jobs]
        if all(trial.runs != runs for trial in self.record.trials):
            self.jobs.append(jobs)
            self.record.trials.append(TrialRecord(values=values, accuracies=[], steps=0, diverged=False, runs=runs))

    def take_to(self, stop: int, numbers: Iterable[int]) -> Iterator[Round]:
        record, numbers = self.record, sorted(numbers)
        write_search(self.store, record)
        for number in numbers:
            self.jobs[number] = [replace(job, until=stop) for job in self.jobs[number]]
        yield [(job, self.label(number, job)) for number in numbers for job in self.jobs[number]]
        for number in numbers:
            self.read_scores(record.trials[number], stop)

    def label(self, number: int, job: Job) -> str:
        seed = f" seed={job.settings.seed}" if len(self.record.seeds) > 1 else ""
        return f"{self.record.label} trial {number}{seed} ({in_words(self.record.trials[number].values)})"

    def read_scores(self, trial: TrialRecord, stop: int) -> None:
        """Only up to this stop. Another search may have taken the trial further, which must not sway this one."""
        seeds = [self.store.trial(name, stop).scores() for name in trial.runs]
        trial.accuracies = [fmean(after) for after in zip(*(one.accuracies[:stop] for one in seeds), strict=False)]
        trial.steps = sum(one.steps[:stop][-1] for one in seeds)
        trial.diverged = len(trial.accuracies) < stop
        trial.promise = (
            0 if trial.diverged else fmean(promise(one.accuracy_matrix[stop - 1], stop, one.tasks) for one in seeds)
        )

    def stand_ins(self) -> list[int]:
        """The best of the stopped trials, if all that were promoted have diverged since."""
        trials = self.record.trials
        others = ranked(range(PRESET + 1, len(trials)), trials)
        return others[:FEWEST_KEPT] if others and len(trials[others[0]].accuracies) < self.record.tasks else []

    def end(self, winner: int | None) -> None:
        self.record.winner = winner
        self.record.condition = self.listed.make_job(
            as_final(self.space, self.chosen, self.space.job.config.seed)
        ).condition
        self.record.chosen_at = now()


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def in_words(values: Values) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())

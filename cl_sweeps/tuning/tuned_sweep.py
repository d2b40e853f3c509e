"""A command with `tune`: all its searches in step, and then the runs of their winners."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice

from cl_sweeps.config.origin import Presets
from cl_sweeps.config.request import Request
from cl_sweeps.config.space import Space
from cl_sweeps.errors import SettingError
from cl_sweeps.store.job import Job
from cl_sweeps.store.searches import latest, stored_searches, write_search
from cl_sweeps.sweep.console.progress import duration
from cl_sweeps.sweep.jobs import JobList, condition_key
from cl_sweeps.sweep.sweep import Sweep
from cl_sweeps.tuning import words
from cl_sweeps.tuning.schedule import planned_tasks
from cl_sweeps.tuning.search import Round, Search, as_final, as_trial, now
from cl_sweeps.tuning.winners import FILE, study_text, write_winners

FIRST_TRIAL_SEED = 1_000_000
SEEDS_PER_SEARCH = 1000


class TunedSweep(Sweep):
    """Its jobs are the final runs: a winner's once its search has ended, and until then the preset's."""

    def __init__(self, request: Request) -> None:
        tuning, final_seeds = request.options.tuning, {job.config.seed for job in request.jobs}
        unused_seeds = (
            one for one in count(FIRST_TRIAL_SEED + SEEDS_PER_SEARCH * tuning.seed) if one not in final_seeds
        )
        self.trial_seeds = list(islice(unused_seeds, tuning.seeds))
        self.spaces = spaces_of(request)
        super().__init__(request)
        self.introduction += idle_ranges(list(self.spaces))
        self.searches = self.make_searches()  # each with its final seeds
        self.list_finals(list(self.searches))
        self.share_out(self.jobs * (request.options.tune or 1) * tuning.seeds)

    def list_first_jobs(self, request: Request) -> JobList:
        """The presets with validation images. What has no effect on those has none on the command."""
        jobs = [
            (space, as_trial(space, {}, self.trial_seeds[0]) if space.dimensions else as_final(space, {}, seeds[0]))
            for space, seeds in self.spaces.items()
        ]
        return JobList([replace(job, unused=space.job.unused) for space, job in jobs], self.hardware)

    def make_searches(self) -> dict[Search, list[int]]:
        presets = {space: as_final(space, {}, seeds[0]) for space, seeds in self.spaces.items()}
        self.listed.fill(list(presets.values()))
        found: dict[str, Search] = {}  # by the preset's condition
        seeds: defaultdict[Search, dict[int, None]] = defaultdict(dict)
        for space, composed in presets.items():
            preset = self.listed.make_job(composed)
            search = Search(space, preset, self.labels[preset.condition], self.trial_seeds, self.listed, self.options)
            if found.setdefault(preset.condition, search).stem != search.stem:
                raise SettingError(
                    f"{search.record.label} would be tuned twice, with other ranges or another validation=. "
                    "Give each method one search."
                )
            seeds[found[preset.condition]] |= dict.fromkeys(self.spaces[space])
        return {search: list(its_seeds) for search, its_seeds in seeds.items()}

    def list_finals(self, searches: list[Search]) -> None:
        finals = [as_final(one.space, one.chosen, seed) for one in searches for seed in self.searches[one]]
        self.listed.fill(finals, [search.record for search in searches])
        self.listed.jobs = [self.with_one_thread(job) for job in self.listed.jobs]

    def with_one_thread(self, job: Job) -> Job:
        """Rounding follows the number of threads, so that must not follow the number of workers."""
        if job.execution.threads is not None or self.launcher.asks_for_gpu() is not None:
            return job
        return replace(job, execution=job.execution.model_copy(update={"threads": 1}))

    def carry_out(self) -> bool:
        say = self.console.print
        for line in words.plans([search.record for search in self.searches]):
            say(line)
        left = [search for search in self.searches if not search.ended]
        if extremes := [self.placed(job) for search in left if search.record.space for job in search.extremes()]:
            try:
                self.check(extremes)
            except SettingError as error:
                hint = " For a range of whole numbers, write int(interval(1,8))." if "integer" in str(error) else ""
                raise SettingError(f"{error}{hint}") from None
        if self.options.dry_run:
            self.state_cost([search for search in left if search.record.space])
            return super().carry_out()

        self.search(left)
        ended = [search for search in self.searches if search.ended]
        self.keep(ended)
        for search in ended:
            for line in words.outcome(search.record):
                say(line)
        finished = False
        if ended:
            self.list_finals(ended)
            finished = super().carry_out()
        if len(ended) == len(self.searches):
            say(f"Winners: {self.store.root / FILE}")
            return finished
        for line in self.without_winners():
            say(line)
        return False

    def placed(self, job: Job) -> Job:
        return self.with_threads(self.with_one_thread(job))

    def search(self, searches: list[Search]) -> None:
        """A search whose trial fails goes no further: choosing without that trial would depend on luck."""
        going = {search: search.rounds() for search in searches}
        while rounds := {search: jobs for search, left in going.items() if (jobs := next(left, None)) is not None}:
            self.train_round([labelled for jobs in rounds.values() for labelled in jobs])
            going = {
                search: going[search]
                for search, jobs in rounds.items()
                if all(self.store.run_of(job).finished for job, _ in jobs)
            }
        for job in (job for search in searches for seeds in search.jobs for job in seeds):
            self.tidy(job)

    def train_round(self, labelled: Round) -> None:
        labelled = sorted(labelled, key=lambda pair: pair[0].until or 0)
        jobs = {job.name: job for job, _ in labelled}  # searches may share a trial
        labels = {job.name: label for job, label in labelled}
        if todo := [self.placed(job) for job in self.unfinished(list(jobs.values()))]:
            self.train(todo, [labels[job.name] for job in todo])

    def keep(self, ended: list[Search]) -> None:
        """A report shows each method's latest search, which from now on is this command's."""
        current = latest(stored_searches(self.store))
        for search in ended:
            if search.record not in current:
                search.record.chosen_at = now()
                write_search(self.store, search.record)
        if len(ended) == len(self.searches):
            write_winners(self.store, study_text(list(self.searches.items())))

    def without_winners(self) -> list[str]:
        lines = []
        for search in self.searches:
            if not search.ended:
                runs = (self.store.run_of(job) for jobs in search.jobs for job in jobs)
                if failure := next(filter(None, (run.failure() for run in runs)), None):
                    reason = f"a trial failed ({failure}). Repeat the command to retry it, or narrow the ranges"
                else:
                    reason = "all its trials diverged. Give lower ranges, as in 'lr=tag(log, interval(1e-4, 1e-2))'"
                lines.append(f"{search.record.label} has no winner: {reason}.")
        return lines

    def shortfalls(self) -> list[str]:
        if without := self.without_winners():
            return without
        return super().shortfalls()

    def state_cost(self, searches: list[Search]) -> None:
        if not searches:
            return
        seconds = self.launcher.estimate([self.placed(search.first) for search in searches])
        whole_runs = {
            search.first.name: len(self.trial_seeds)
            * planned_tasks(search.record.budget, search.record.tasks, search.record.stops)
            / search.record.tasks
            for search in searches
        }
        cost = f"From their start, the trials cost as much as {sum(whole_runs.values()):,.0f} whole runs"
        if seconds.keys() == whole_runs.keys():
            total = sum(seconds[name] * runs for name, runs in whole_runs.items())
            cost += f": about {duration(total / self.launcher.workers)}, with {self.launcher.workers} at a time"
        self.console.print(f"{cost}. Then come the final runs, listed with presets for winners not yet known.")


def spaces_of(request: Request) -> dict[Space, list[int]]:
    """Each condition's space, with the seeds of its final runs."""
    presets = Presets(request.composer)
    spaces: dict[object, Space] = {}
    seeds = defaultdict(list)
    for job in request.jobs:
        if (key := (condition_key(job), job.ranges)) not in spaces:
            spaces[key] = Space(job, presets)
        seeds[spaces[key]].append(job.config.seed)
    return dict(seeds)


def idle_ranges(spaces: list[Space]) -> Iterator[str]:
    for name in dict.fromkeys(name for space in spaces for name in space.idle):
        idle = [space for space in spaces if name in space.idle]
        if len(idle) == sum(name in space.typed for space in spaces):
            raise SettingError(
                f"The range of {name} has no effect on any method here. See their settings with --cfg job."
            )
        methods = dict.fromkeys(space.job.choices["method"] for space in idle)
        yield f"The range of {name} has no effect on {', '.join(methods)}."

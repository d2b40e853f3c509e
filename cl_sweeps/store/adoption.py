"""Give runs of format 1 today's names, so that the commands that made them find them."""

import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import Timeout

from cl_sweeps import parts
from cl_sweeps.config.composer import Composer
from cl_sweeps.config.for_data import class_numbers, settled_stream
from cl_sweeps.config.origin import Presets, followers
from cl_sweeps.data.cache import load
from cl_sweeps.data.images import Dataset
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Execution, Settings, Source, validated
from cl_sweeps.store import format1
from cl_sweeps.store.code import CODE_FOLDER, Code, CodeReader, part_names
from cl_sweeps.store.fixes import changed_feature, changing_fix, without_blind_readouts
from cl_sweeps.store.job import DataSummary, Job, pretrained_digest
from cl_sweeps.store.layout import Run, Store

RELEASED_REVISION = 1  # of every part in release 0.1.0


class NotAdopted(Exception):
    """Says why. With `lasting`, no file or option that the user could supply would change that."""

    def __init__(self, reason: str, *, lasting: bool = True) -> None:
        super().__init__(reason)
        self.lasting = lasting


def awaits_adoption(run: Run) -> bool:
    """Also true of a run whose adoption was interrupted."""
    planned = run.peek("run")
    return planned.get("format") == 1 or planned.get("adopted_from") == run.name


class Adoption:
    def __init__(
        self, store: Store, composer: Composer, data_paths: Sequence[str] = (), *, trust_own_code: bool = False
    ) -> None:
        """`data_paths` are further places where the runs' data may be now."""
        self.store = store
        self.trust_own_code = trust_own_code
        self.composer = composer
        self.presets = Presets(composer)
        self.import_paths = [*composer.import_paths, str(store.root / CODE_FOLDER)]
        self.reader = CodeReader(self.import_paths)
        self.data_paths = [str(Path(path).expanduser().resolve()) for path in data_paths]
        self.loaded: dict[str, Dataset | None] = {}

    def job(self, run: Run) -> Job:
        """The job that a run of format 1 is today. Raises NotAdopted if it is none."""
        stored = run.read("run")
        plain = format1.upgraded_settings(stored["settings"])
        code = self.code(stored, plain)
        source, dataset = self.data(stored)
        if plain["transform"]["mean"] is None or plain["transform"]["std"] is None:
            plain["transform"]["standardise"] = stored["source"]["standardise"]
        settings = validated(Settings, plain)
        if fix := changing_fix(settings, dataset, run):
            raise NotAdopted(f"a fix changes their results: {fix}")
        stream, _ = settled_stream(settings.stream, dataset, self.composer)
        if isinstance(stream.class_order, list):
            stream = stream.model_copy(update={"class_order": class_numbers(stream.class_order, dataset.classes)})
        settings = settings.model_copy(update={"stream": stream})
        seeded = dict(
            override.split("=", 1) for override in stored["overrides"] if re.search(r"=\$\{seed\}$", override)
        )
        origin = format1.origin_of(settings.plain(), self.presets)
        return Job(
            settings=settings,
            origin=origin.model_copy(update={"follows_seed": followers(settings.plain(), seeded)}),
            source=source,
            execution=Execution(**stored["execution"]),
            data=dataset.digest,
            data_summary=DataSummary.of(dataset, source, settings),
            code=code,
            pretrained=pretrained_digest(settings),
            overrides=stored["overrides"],
            import_paths=self.import_paths,
        )

    def code(self, stored: dict[str, Any], settings: dict[str, Any]) -> Code:
        names = [parts.CORE, *part_names(settings)]
        own = [name for name in names if name not in parts.shipped()]
        try:
            released = format1.released_digest(stored["settings"], self.reader)
        except SettingError:
            raise NotAdopted(f"{own[0]} was not found. Give its folder as --config-dir", lasting=False) from None
        if released != stored["code"]:
            edited = f"{', '.join(own)} or cl_sweeps" if own else "cl_sweeps"
            raise NotAdopted(f"they were trained by another version of {edited}", lasting=not own)
        for path in (path for name in own for path in self.reader.own_files(name)):
            if not self.trust_own_code and (feature := changed_feature(path, self.reader.read(path))):
                raise NotAdopted(
                    f"{', '.join(own)} uses {feature}, which may train differently now. "
                    "If the changelog shows that it does not, add --trust-own-code",
                    lasting=False,
                )
        code: Code = dict.fromkeys(set(names) - set(own), RELEASED_REVISION)
        return code | {name: self.reader.digest(name) for name in own}

    def data(self, stored: dict[str, Any]) -> tuple[Source, Dataset]:
        recorded = Source(**{name: value for name, value in stored["source"].items() if name != "standardise"})
        for path in (*self.data_paths, recorded.path):
            source = recorded.model_copy(update={"path": path})
            if (key := source.model_dump_json()) not in self.loaded:
                self.loaded[key] = None
                with suppress(SettingError):
                    self.loaded[key] = load(source)
            if (dataset := self.loaded[key]) and dataset.digest == stored["data"]:
                return source, dataset
        raise NotAdopted(
            f"their data ({recorded.path or recorded.name}) is gone, has changed, or is read differently now. "
            "If it has moved, give it as --data",
            lasting=False,
        )

    def adopt(self, run: Run) -> None:
        """Each step can be repeated, so an interrupted adoption is finished by the next."""
        try:
            with run.lock(wait=False):
                if run.read("run")["format"] == 1:
                    self.rewrite(run, self.job(run))
        except Timeout:
            raise NotAdopted("another command is training them", lasting=False) from None
        self.move(run, self.store.run(run.read("run")["name"]))

    def rewrite(self, run: Run, job: Job) -> None:
        """The files of format 1 are kept beside the new ones. run.json comes last, as it marks this as done."""
        kept = run.folder / "format1"
        kept.mkdir(exist_ok=True)
        for name in ("result", "run"):
            if run.peek(name).get("format") == 1:
                shutil.copyfile(run.folder / f"{name}.json", kept / f"{name}.json")
        if run.finished:
            result = {name: value for name, value in run.result().items() if name != "format"}
            run.write("result", without_blind_readouts(result, run) | job.public())
        run.write("run", job.plain() | {"adopted_from": run.name})

    def move(self, run: Run, target: Run) -> None:
        """Of two runs of one name, the one that is further along takes it. The other goes to `superseded`."""
        if target.folder.exists():
            try:
                with target.lock(wait=False):
                    keep_target = target.finished or (target.checkpoint.exists() and not run.finished)
            except Timeout:
                raise NotAdopted("another command is training them", lasting=False) from None
            if keep_target:
                run.folder.rename(run.superseded_folder())
                return
            target.folder.rename(target.superseded_folder())
        run.folder.rename(target.folder)

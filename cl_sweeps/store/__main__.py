"""python -m cl_sweeps.store list | adopt | prune [STORE]"""

import argparse
import sys
from collections import Counter

from rich.filesize import decimal

from cl_sweeps.config.composer import Composer
from cl_sweeps.errors import SettingError, command
from cl_sweeps.manual import command_parser
from cl_sweeps.store.adoption import Adoption, NotAdopted, awaits_adoption
from cl_sweeps.store.frame import of_other_code
from cl_sweeps.store.labels import labels
from cl_sweeps.store.layout import Store
from cl_sweeps.store.pruning import removals, size_of
from cl_sweeps.store.searches import stored_searches
from cl_sweeps.store.versions import Stored


def list_runs(store: Store) -> None:
    runs: list[Stored] = []
    for run in store.existing_runs():
        try:
            runs.append((run, run.result() if run.finished else run.planned()))
        except SettingError as error:
            print(f"{'damaged':8} {error}")
    names, apart = labels([content for _, content in runs], stored_searches(store)), of_other_code(runs)
    for run, content in runs:
        accuracy = f"{content['final_accuracy']:.1f}%" if "final_accuracy" in content else "-"
        remarks = [f"{name} is cut off" for name in run.damaged_files()]
        if run.name in apart or content["format"] == 1:
            remarks.append(apart.get(run.name, "format 1"))
        label = f"{names[content['condition']]} seed={content['settings']['seed']}"
        line = f"{run.status():8} {accuracy:>6} {decimal(size_of(run.folder)):>9}  {run.name}  {label}"
        print(f"{line}  ({'; '.join(remarks)})" if remarks else line)
    states = Counter(run.status() for run, _ in runs)
    print(f"Runs: {', '.join(f'{count} {state}' for state, count in states.items()) or 'none that can be read'}.")
    if trials := store.trial_folders():
        print(f"Trials: {len(trials)}, {decimal(size_of(store.root / 'trials'))}.")


def adopt(store: Store, adoption: Adoption) -> None:
    adopted: Counter[str] = Counter()
    left: dict[str, list[str]] = {}
    for run in store.existing_runs():
        if not run.has("run") and run.peek("result").get("format") == 1:
            left.setdefault("they have no run.json", []).append(run.name)
        elif awaits_adoption(run):
            status = run.status()
            try:
                adoption.adopt(run)
                adopted[status] += 1
            except (NotAdopted, SettingError) as reason:
                left.setdefault(str(reason).removesuffix("."), []).append(run.name)
    print(f"Adopted: {', '.join(f'{count} {status}' for status, count in adopted.items()) or 'no runs'}.")
    for why, names in left.items():
        print(f"Left as they are, {len(names)} runs such as {names[0]}: {why}.")


def prune(store: Store, adoption: Adoption, *, weights: bool, confirmed: bool) -> None:
    total = count = 0
    for removal in list(removals(store, adoption, weights=weights)):
        size, name = size_of(removal.path), removal.path.relative_to(store.root)
        if confirmed and not removal.carry_out():
            print(f"In use, and kept: {name}")
            continue
        print(f"{decimal(size):>9}  {name}  ({removal.reason})")
        total, count = total + size, count + 1
    if not count:
        print("There is nothing to remove.")
    elif confirmed:
        print(f"Removed {count} items, {decimal(total)}.")
    else:
        print(f"Nothing was removed. Add --yes to remove these {count} items, {decimal(total)}.")


def parser() -> argparse.ArgumentParser:
    main_parser = command_parser("store", "Look after a results folder.", "store.md")
    actions = main_parser.add_subparsers(dest="action", required=True)
    listing = actions.add_parser("list", help="every run, with its state, accuracy and size")
    adopting = actions.add_parser("adopt", help="make the runs of release 0.1.0 count for today's commands")
    pruning = actions.add_parser("prune", help="show, and with --yes remove, what no command will use")
    for action in (listing, adopting, pruning):
        action.add_argument("store", nargs="?", default="multirun", metavar="STORE", help="default: %(default)s")
    adopting.add_argument("--config-dir", help="the folder of your own files, as the sweep was given it")
    adopting.add_argument("--data", action="append", default=[], metavar="PATH", help="where data has moved to")
    adopting.add_argument("--trust-own-code", action="store_true", help="also runs whose own code may meet a fix")
    pruning.add_argument("--weights", action="store_true", help="also the weights of finished runs and of trials")
    pruning.add_argument("--yes", action="store_true", help="remove them")
    return main_parser


@command
def main(argv: list[str]) -> int:
    arguments = parser().parse_args(argv)
    store = Store(arguments.store)
    try:
        if arguments.action == "list":
            list_runs(store)
        elif arguments.action == "adopt":
            composer = Composer(arguments.config_dir)
            adopt(store, Adoption(store, composer, arguments.data, trust_own_code=arguments.trust_own_code))
        else:
            prune(store, Adoption(store, Composer()), weights=arguments.weights, confirmed=arguments.yes)
    except BrokenPipeError:
        return 0
    except OSError as error:
        raise SettingError(f"{store.root} cannot be used ({error}).") from None
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

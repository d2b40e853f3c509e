"""Tab completion. Hydra's own works only for a script with `@hydra.main` in it, and not for `python -m`."""

import argparse
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, Literal, get_args, get_origin

from cl_sweeps import parts
from cl_sweeps.config.composer import Composer
from cl_sweeps.config.overrides import EXPERIMENT, key_of
from cl_sweeps.config.schema import GROUPS, Config, declared, fields_of
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import flatten

FOLDERS = (*(group for group in GROUPS if group != "inputs"), EXPERIMENT, "hydra/launcher")  # a file for each choice

# A shell completes by the first word alone, so this takes over `python`, and hands other commands back.
INSTALL = r"""
_cl_sweeps_complete() {
    local line=${COMP_LINE:0:$COMP_POINT}
    if [[ $line == *" -m cl_sweeps "* ]]; then
        COMPREPLY=($(CL_SWEEPS_LINE=$line CL_SWEEPS_WORD=$2 "${1/#\~/$HOME}" -m cl_sweeps -sc query=bash 2>/dev/null))
    elif [[ $_cl_sweeps_before =~ -F\ ([^ ]+) ]]; then
        compopt +o nospace 2>/dev/null
        "${BASH_REMATCH[1]}" "$@"
    fi
}
complete -p python &>/dev/null || _completion_loader python &>/dev/null
[[ $(complete -p python 2>/dev/null) == *_cl_sweeps_complete* ]] || _cl_sweeps_before=$(complete -p python 2>/dev/null)
complete -o nospace -o default -F _cl_sweeps_complete python python3
"""
UNINSTALL = r"""
complete -r python python3
[[ -z $_cl_sweeps_before ]] || eval "$_cl_sweeps_before python3"
unset -f _cl_sweeps_complete
unset _cl_sweeps_before
"""


def shell_completion(request: list[str], parser: argparse.ArgumentParser) -> str:
    """What `-sc` prints."""
    if request == ["install=bash"]:
        return INSTALL
    if request == ["uninstall=bash"]:
        return UNINSTALL
    if request != ["query=bash"] or "CL_SWEEPS_LINE" not in os.environ:
        raise SettingError('Tab completion is for bash: eval "$(python -m cl_sweeps -sc install=bash)"')
    *before, word = os.environ["CL_SWEEPS_LINE"].partition(" -m cl_sweeps")[2].split(" ")
    kept = len(word) - len(os.environ["CL_SWEEPS_WORD"])  # bash replaces only what follows an =
    return "\n".join(one[kept:] for one in completions([item for item in before if item], word, parser))


def completions(before: list[str], word: str, parser: argparse.ArgumentParser) -> list[str]:
    """What `word` may become, after the command's other words. With none, the shell offers files."""
    if word.startswith("-"):
        flags = (
            flag for action in parser._actions if action.help != argparse.SUPPRESS for flag in action.option_strings
        )
        return sorted(flag for flag in flags if flag.startswith(word))
    if before and (action := parser._option_string_actions.get(before[-1])) and action.nargs != 0:
        return [choice for choice in action.choices or () if choice.startswith(word)]
    words = [part for item in before for part in (item.split("=", 1) if item.startswith("-") else [item])]
    composer = Composer(next((folder for flag, folder in pairwise(words) if flag in ("--config-dir", "-cd")), None))
    if "=" in word:
        start = word[: max(word.index("="), word.rfind(",")) + 1]
        found = [start + value for value in values_of(key_of(word), composer)]
    else:
        sign = word[: len(word) - len(word.lstrip("+~"))]
        found = [sign + up_to_next_dot(f"{name}=", key_of(word)) for name in names(composer, before, key_of(word))]
    return sorted({one for one in found if one.startswith(word)})


def up_to_next_dot(name: str, typed: str) -> str:
    """A section is offered as one word, until it has been typed."""
    section, dot, _ = name[len(typed) :].partition(".")
    return name[: len(typed)] + section + dot


def names(composer: Composer, before: list[str], typed: str) -> list[str]:
    """The settings. Those inside a group's file, such as a strategy's arguments, follow the choices made so far."""
    found = [name for name, is_section in declared().items() if not is_section and name.split(".")[0] not in GROUPS]
    found = [*(name for name in found if name != "strategies"), "strategies.", *filter(composer.options, FOLDERS)]
    if "." in typed:
        chosen = [item.partition(",")[0] for item in before if key_of(item) in FOLDERS and "=" in item]
        with suppress(SettingError):
            loaded = composer.load(composer.expand(chosen)[0])
            found += [name for name, _ in flatten(loaded.written) if not name.endswith("_target_")]
            found += [f"hydra.launcher.{name}" for name in loaded.tree.hydra.launcher if name != "_target_"]
    return [name for name in found if name != typed or not name.endswith(".")]


def values_of(name: str, composer: Composer) -> list[str]:
    if name in FOLDERS:
        return composer.options(name)
    if name == "memory":
        return parts.names("memory")
    return [value for known, kind, _ in fields_of(Config) if known == name for value in words_of(kind)]


def words_of(kind: Any) -> Iterator[str]:
    """The values that a type lists by name."""
    if kind is bool:
        yield from ("true", "false")
    elif get_origin(kind) is Literal:
        yield from map(str, get_args(kind))
    else:
        for inner in get_args(kind):
            yield from words_of(inner)

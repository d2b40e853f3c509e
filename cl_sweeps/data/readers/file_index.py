"""Finding the image that a cell of a table names, however its path is written."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from cl_sweeps.data.readers.names import split_of
from cl_sweeps.data.readers.tree import IMAGE, File

NUMBER = re.compile(r"0*([0-9]+?)(\.0*)?")


def path_parts(cell: str) -> list[str]:
    return [part for part in cell.casefold().replace("\\", "/").split("/") if part not in ("", ".", "..")]


def without_extension(name: str) -> str:
    """A number also loses its leading zeros, as it does in a spreadsheet."""
    stem = name.rpartition(".")[0] if IMAGE.fullmatch(name) else name
    return number[1] if (number := NUMBER.fullmatch(stem)) else stem


class FileIndex:
    """Images by each ending of their paths, in any case, with and without the extension."""

    def __init__(self, images: list[File]) -> None:
        self.count = len(images)
        parents = {file.folders for file in images}
        self.folders = {parent[: end + 1] for parent in parents for end in range(len(parent))}  # with images below
        self.endings: dict[str, list[File]] = defaultdict(list)
        for file in images:
            *folders, name = (name.casefold() for name in file.names)
            stem = without_extension(name)
            for start in range(len(folders) + 1):
                folder = "/".join([*folders[start:], ""])
                self.endings[folder + name].append(file)
                self.endings[folder + stem].append(file)
            self.endings["/" + "/".join([*folders, name])].append(file)
            self.endings["/" + "/".join([*folders, stem])].append(file)

    def ending_in(self, parts: Sequence[str]) -> list[File]:
        """An empty first part stands for the top folder."""
        found = self.endings.get("/".join(parts))
        return found or self.endings.get("/".join([*parts[:-1], without_extension(parts[-1])]), [])

    def matches(self, cell: str, shared: int = 0) -> list[File]:
        """A path may come from another machine, so its first folders need not be here.

        They are dropped if the rest is an image's whole path, or if they are among the `shared` that all rows begin
        with. Otherwise a missing dog/1.png would be taken for cat/1.png.
        """
        parts = path_parts(cell)
        for start in range(len(parts)):
            anywhere = start == 0 or (start <= shared and not split_of(parts[start - 1]))
            if found := self.ending_in(parts[start:] if anywhere else ["", *parts[start:]]):
                return found
        return []

    def narrow(self, found: list[File], cell: str, row: list[str], table: File) -> list[File]:
        """Of several images of one name, those that the table's place, the row or the exact spelling points to."""
        parts = path_parts(cell)
        beside = ["", *(name.casefold() for name in table.folders), *parts]
        in_named_folder = (self.ending_in([*path_parts(other), *parts]) for other in row if other and other != cell)
        found = self.ending_in(beside) or next(filter(None, in_named_folder), found)
        split = next(filter(None, map(split_of, [*row, table.stem])), None)
        name = re.split(r"[/\\]", cell)[-1]
        # A table speaks of its own folder if that is a split's, or one of several that are laid out alike.
        depth = len(table.folders)
        is_local = any(map(split_of, table.folders)) or len({file.names[depth:] for file in found}) == 1
        tests: list[Callable[[File], bool]] = [
            lambda file: is_local and file.folders[:depth] == table.folders,
            lambda file: split is not None and split in map(split_of, file.folders),
            lambda file: split == "val" and "train" in map(split_of, file.folders),
            lambda file: name in (file.names[-1], file.stem),
        ]
        for test in tests:
            if len(found) > 1:
                found = list(filter(test, found)) or found
        return found

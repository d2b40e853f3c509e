"""A table or list that names image files, as rows and columns.

Its separator, its header and its column of files are the ones by which its cells name the images that are there.
"""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from cl_sweeps.data.readers.file_index import NUMBER, FileIndex, path_parts
from cl_sweeps.data.readers.names import exact_split, fold, shared_folders, some, split_of
from cl_sweeps.data.readers.tree import IMAGE, File
from cl_sweeps.errors import SettingError

HEAD, SAMPLE = 50, 500  # the first lines, and lines from all over, choose the separator and the column of files
FILE_HEADER = re.compile(r"(.*_)?(image|img|file|photo|picture|path|fname)s?_?(name|path|id|file)?s?")
ID_HEADER = re.compile(r"id|name|id_code")
COUNTER_HEADER = re.compile(r"|unnamed_0|index|idx|row|no|epoch|step|iter|iteration|batch|task")
IMAGE_IN_TEXT = re.compile(r"\w\.(jpe?g|png|bmp|tiff?|webp)\b", re.I)
WORD = re.compile(r'[^\s,;|"/\\]+')
OR_FOLDERS = "To take the classes from the folders and read no table, set data.labels=folders"

Row = list[str]
Splitter = Callable[[list[str]], Iterable[Row]]

SPLITTERS: list[Splitter] = [
    *(partial(csv.reader, delimiter=delimiter, skipinitialspace=True) for delimiter in ",;\t|"),
    lambda lines: csv.reader((line.strip().expandtabs() for line in lines), delimiter=" ", skipinitialspace=True),
    lambda lines: (line.split(maxsplit=1) for line in lines),  # labels with spaces
    lambda lines: (line.rsplit(maxsplit=1) for line in lines),  # paths with spaces
]


@dataclass(frozen=True)
class Table:
    name: str
    images: list[File]  # of each row
    columns: dict[str, list[str]]  # the others; those with no header are column2, column3...
    splits: list[str | None]  # of each row, as the table's own name gives it
    missing: list[str]  # cells that name no image


def read_lines(file: File) -> list[str]:
    from charset_normalizer import from_bytes

    text = from_bytes(Path(file.path).read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    plain = unicodedata.normalize("NFC", str(text or "")).replace("\ufeff", "").replace("\xa0", " ")
    return [line for line in plain.splitlines(keepends=True) if line.strip()]


def sample_lines(lines: list[str], index: FileIndex) -> list[str]:
    """A table may list far more images than were downloaded, so lines that name one are sought if need be."""

    def names_an_image(line: str) -> bool:
        words = WORD.findall(line[:300].casefold())
        return any(index.ending_in([word]) for word in words if not NUMBER.fullmatch(word))

    sample = lines[:HEAD] + lines[HEAD :: 1 + len(lines) // SAMPLE]
    if any(map(names_an_image, sample)):
        return sample
    return sample + list(islice(filter(names_an_image, lines), HEAD))


def to_rows(lines: list[str], splitter: Splitter) -> list[Row]:
    """Rows without stray spaces, or empty cells at their ends. Blank rows are dropped."""
    rows = []
    for cells in splitter(lines):
        row = [cell.strip() for cell in cells]
        while row and not row[-1]:
            row.pop()
        if row:
            rows.append(row)
    return rows


def column_of(rows: list[Row], number: int) -> list[str]:
    return [row[number] if number < len(row) else "" for row in rows]


def find_images(cells: list[str], index: FileIndex) -> list[list[File]]:
    """For each cell, the images that it could name."""
    folders = [parts[:-1] for cell in cells if len(parts := path_parts(cell)) > 1]
    if len(folders) > 2 and folders[0][0] != folders[1][0]:  # a title may have a slash
        folders = folders[1:]
    shared = shared_folders(folders)
    return [index.matches(cell, shared) for cell in cells]


def naming_cells(rows: list[Row], index: FileIndex) -> list[set[str]]:
    """For each column, its cells that name an image."""
    columns = [column_of(rows, number) for number in range(max(map(len, rows), default=0))]
    return [{cell for cell, found in zip(cells, find_images(cells, index), strict=True) if found} for cells in columns]


def weight(cells: set[str]) -> int:
    """Numbers count for less: row numbers and labels also look like images named 1.png."""
    return sum(1 if NUMBER.fullmatch(cell) else 4 for cell in cells)


def best_splitter(sample: list[str], index: FileIndex) -> Splitter:
    def score(splitter: Splitter) -> tuple[int, int]:
        rows = to_rows(sample, splitter)
        named = max(naming_cells(rows, index), key=weight, default=set())
        widths = {len(row) for row in rows if named.intersection(row)}
        return weight(named), -len(widths)

    return max(SPLITTERS, key=score)


def find_header(rows: list[Row], number: int, found: list[list[File]]) -> int | None:
    """The row above the first image that is no title, and no row of a missing image."""
    first = next(i for i, images in enumerate(found) if images)
    width = Counter(len(row) for row, images in zip(rows, found, strict=True) if images).most_common(1)[0][0]
    above = [i for i in range(first) if len(rows[i]) >= width]
    known = [i for i in above if is_file_header(rows[i][number])]
    other = [i for i in above if not IMAGE.fullmatch(rows[i][number]) and not re.search("[0-9]", rows[i][number])]
    return max(known or other, default=None)


def is_file_header(cell: str) -> bool:
    return not IMAGE.fullmatch(cell) and bool(FILE_HEADER.fullmatch(fold(cell)) or ID_HEADER.fullmatch(fold(cell)))


def table_split(file: File, index: FileIndex) -> str | None:
    """The split that a table's name gives, or a folder of lists such as lists/test/."""
    in_lists = file.folders and file.folders not in index.folders
    return split_of(file.stem) or (exact_split(file.folders[-1]) if in_lists else None)


def file_column(file: File, sample: list[Row], length: int, index: FileIndex, *, chosen: bool) -> int | None:
    """The column that names the images, from a sample of the table's `length` rows.

    Bare numbers name images only if more than their values speaks for it: a header, a list's name, or their number.
    """
    named = naming_cells(sample, index)
    most = max(map(weight, named), default=0)
    headers: dict[int, str | None] = {}
    for number, cells in enumerate(named):
        if 2 * weight(cells) > most:
            row = find_header(sample, number, find_images(column_of(sample, number), index))
            headers[number] = None if row is None else fold(sample[row][number])
    if texts := [number for number in headers if weight(named[number]) > len(named[number])]:
        return max(texts, key=lambda number: (is_file_header(headers[number] or ""), weight(named[number])))
    if known := [number for number, header in headers.items() if FILE_HEADER.fullmatch(header or "")]:
        return known[0]

    numbers = [number for number, header in headers.items() if header is None or not COUNTER_HEADER.fullmatch(header)]
    has_id = any(ID_HEADER.fullmatch(header or "") for header in headers.values())
    is_list = table_split(file, index) and (has_id or 2 * most > len(sample))
    covers_most = 2 * most * length > index.count * len(sample)
    if not numbers or not (chosen or is_list or covers_most):
        return None
    variety = {number: len(set(column_of(sample, number))) for number in numbers}  # labels recur, and names do not
    numbers = [number for number in numbers if variety[number] > 0.9 * max(variety.values())]
    if len({tuple(column_of(sample[1:], number)) for number in numbers}) > 1:
        raise SettingError(
            f"{file} has several columns of numbers that could name the images. Head one `image`. {OR_FOLDERS}."
        )
    return numbers[0]


def read_table(file: File, index: FileIndex, *, chosen: bool = False) -> Table | None:
    """None if the file is not about the images. `chosen` says that `data.labels` names it."""
    lines = read_lines(file)
    some_lines = sample_lines(lines, index)
    try:
        splitter = best_splitter(some_lines, index)
        sample = to_rows(some_lines, splitter)
        number = file_column(file, sample, len(lines), index, chosen=chosen)
        if number is None:
            if not chosen:
                refuse_list_of_other_images(file, sample)
            return None
        rows = to_rows(lines, splitter)
    except csv.Error as error:  # a cell of over 128 kB
        if chosen or file.suffix != ".txt":
            raise SettingError(f"{file} cannot be read as a table ({error}). Check its quotes. {OR_FOLDERS}.") from None
        return None
    found = find_images(column_of(rows, number), index)
    count, split = sum(map(bool, found)), table_split(file, index)
    is_prose = file.suffix == ".txt" and 2 * count < min(len(rows), index.count)
    if not count or (not (chosen or split) and (is_prose or max(map(len, rows)) == 1)):
        return None
    return to_table(file, rows, number, found, index)


def to_table(file: File, rows: list[Row], number: int, found: list[list[File]], index: FileIndex) -> Table:
    """`found` holds the images that each row's cell in column `number` could name."""
    header_row = find_header(rows, number, found)
    header = [] if header_row is None else rows[header_row]
    start = next(i for i, images in enumerate(found) if images) if header_row is None else header_row + 1

    images, kept = [], []
    missing = [cell for cell in column_of(rows[:start], number) if IMAGE.fullmatch(cell)]
    for row, cell, matches in zip(rows[start:], column_of(rows[start:], number), found[start:], strict=True):
        if matches:
            check_row(file, row, cell, len(header))
            images.append(one_image(file, index, matches, cell, row))
            kept.append(row)
        elif cell and row != header and not row[0].startswith("#"):
            missing.append(cell)
    columns: dict[str, list[str]] = {}
    for other in range(max(len(header), *map(len, kept))):
        name = header[other].lstrip("# ") if other < len(header) else ""
        if other != number:
            columns[name if name and name not in columns else f"column{other + 1}"] = column_of(kept, other)
    return Table(str(file), images, columns, [table_split(file, index)] * len(images), missing)


def refuse_list_of_other_images(file: File, rows: list[Row]) -> None:
    """A train.txt whose paths are all wrong must not be passed over, as if no split had been given."""
    if not split_of(file.stem) and "label" not in fold(file.stem):
        return
    if example := next((cell for row in rows for cell in row if IMAGE_IN_TEXT.search(cell)), None):
        raise SettingError(
            f"{file} lists images, but none that is in data.path (it has {example[:80]!r}). Correct its paths, or set "
            "data.labels= to the file to use, or to folders."
        )


def check_row(file: File, row: Row, cell: str, width: int) -> None:
    if 0 < width < len(row):
        raise SettingError(
            f"{file}: the row of {cell} has {len(row)} cells, but the header has {width}. "
            f"Put quotes round a cell that holds the separator, and give each column a name. {OR_FOLDERS}."
        )
    if any(IMAGE.match(line) for text in row if "\n" in text for line in text.splitlines()[1:]):
        raise SettingError(f"{file}: a quote in the row of {cell} is not closed. Close it. {OR_FOLDERS}.")


def one_image(file: File, index: FileIndex, matches: list[File], cell: str, row: Row) -> File:
    if len(matches) > 1:
        matches = index.narrow(matches, cell, row, file)
    if len(matches) > 1:
        raise SettingError(
            f"{file}: {cell} could be any of {some(map(str, matches))}. Write each image's folder and extension in "
            f"the table, or give only its images' folder as data.path and the table as data.labels. {OR_FOLDERS}."
        )
    return matches[0]

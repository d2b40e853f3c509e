"""Files that are either written whole or not at all."""

import json
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, BinaryIO

from boltons.fileutils import atomic_save


def atomic(path: Path) -> AbstractContextManager[BinaryIO]:
    """Open a file that replaces `path` once it is complete and on disk. One writer at a time: hold a lock."""
    return atomic_save(str(path), overwrite_part=True)


def write_json(path: Path, content: Any) -> None:
    with atomic(path) as file:
        file.write(json.dumps(content, allow_nan=False).encode())


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())

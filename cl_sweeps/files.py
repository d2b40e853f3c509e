"""Files that are either written whole or not at all, and the locks that keep writers apart."""

import errno
import json
import tempfile
import zipfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, BinaryIO

from boltons.fileutils import atomic_save

from cl_sweeps.errors import SettingError


def atomic(path: Path) -> AbstractContextManager[BinaryIO]:
    """Open a file that replaces `path` once it is complete and on disk. One writer at a time: hold a lock."""
    return atomic_save(str(path), overwrite_part=True)


def write_json(path: Path, content: Any) -> None:
    with atomic(path) as file:
        file.write(json.dumps(content, allow_nan=False).encode())


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def refuse_later_format(path: Path, found: int, latest: int) -> None:
    if found > latest:
        raise SettingError(f"{path} has format {found}, which a later cl_sweeps wrote. Upgrade to read it.")


def is_whole(path: Path) -> bool:
    """`torch.load` does not verify the archive's checksums."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, EOFError, OSError):
        return False


def require_locks(store: Path) -> None:
    """Refuse a store whose file system has no working locks; OSError if it cannot be written at all.

    Without `flock`, filelock falls back on a marker file, which a job that is killed on another machine leaves behind.
    """
    from filelock import FileLock, Timeout

    with tempfile.TemporaryDirectory(prefix=".locks-", dir=store, ignore_cleanup_errors=True) as folder:
        first, second = (FileLock(Path(folder, "lock"), blocking=False, fallback_to_soft=False) for _ in range(2))
        try:
            with first, second:
                fault = "two holders got the same lock"
        except Timeout:
            return
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            fault = error.strerror or str(error)
    raise SettingError(
        f"store={store} is on a file system without working flock locks ({fault}). "
        "Choose another store=, or have it mounted with locks, as with Lustre's flock option."
    )

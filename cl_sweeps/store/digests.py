"""python -m cl_sweeps.store.digests, which `make digests` calls: declare that the source is that of its revisions."""

import json

from cl_sweeps import parts
from cl_sweeps.store.code import DIGESTS, CodeReader


def source_digests() -> dict[str, str]:
    reader = CodeReader()
    return {name: reader.digest(name) for name in parts.shipped()}


if __name__ == "__main__":
    DIGESTS.write_text(json.dumps(source_digests(), indent=2) + "\n")

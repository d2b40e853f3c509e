"""A stand-in for W&B's server on the loopback address, and a reader for its offline files."""

import gzip
import json
import re
import struct
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER = 32768, 7


def records(path):
    """The records of a .wandb file, by kind."""
    content, position, payload, found = path.read_bytes(), HEADER, b"", defaultdict(list)
    while position + HEADER <= len(content):
        if (left := BLOCK - position % BLOCK) < HEADER:
            position += left
            continue
        _, length, kind = struct.unpack_from("<IHB", content, position)
        position += HEADER + length
        payload += content[position - length : position]
        if kind in (1, 4):  # a whole record, or its last part
            record, payload = Record.FromString(payload), b""
            found[record.WhichOneof("record_type")].append(getattr(record, record.WhichOneof("record_type")))
    return found


def values(items):
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}


class OfflineRun:
    def __init__(self, path):
        found = records(path)
        self.path, self.run = path, found["run"][0]
        self.config = values(self.run.config.update)
        self.history = [values(row.item) for row in found["history"]]
        self.summary = values(item for change in found["summary"] for item in change.update)
        self.exit_code = found["exit"][0].exit_code if found["exit"] else None
        self.kinds = set(found)

    def table(self, name):
        for path in self.path.parent.glob(f"files/media/table/{name}_*"):
            content = json.loads(path.read_text())
            return [dict(zip(content["columns"], row, strict=True)) for row in content["data"]]
        return None


def offline_runs(store):
    return [OfflineRun(path) for path in sorted(store.glob("wandb/offline-run-*/*.wandb"))]


def answer(operation, variables, address):
    project = {"id": "1", "name": variables.get("project"), "entity": {"id": "1", "name": "team"}}
    bucket = {"id": "1", "name": variables.get("name"), "displayName": variables.get("displayName"), "project": project}
    viewer = {"id": "1", "entity": "team", "username": "user", "flags": "{}", "teams": {"edges": []}}
    files = [{"name": name, "uploadUrl": f"{address}/upload"} for name in variables.get("files") or ()]
    answers = {
        "createrunfiles": {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}},
        "createartifact": {"createArtifact": {"artifact": {"id": "1", "state": "COMMITTED", "artifactSequence": {}}}},
        "upsertbucket": {"upsertBucket": {"bucket": bucket, "inserted": True}},
        "upsertview": {"upsertView": {"view": {"id": "1", "name": variables.get("name")}, "inserted": True}},
        "artifacttype": {"project": None},
        "viewer": {"viewer": viewer},
        "defaultentity": {"viewer": viewer},
    }
    return next((data for name, data in answers.items() if name in operation.lower()), {})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body)
        operation = re.search(r"(?:query|mutation) (\w+)", request["query"])[1] if "query" in request else self.path
        self.server.received.append((operation, request.get("variables", request)))
        reply = json.dumps({"data": answer(operation, request.get("variables") or {}, self.server.address)}).encode()
        self.send_response(self.server.status(operation))
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def do_PUT(self):
        content = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.received.append(("upload", {"content": content.decode(errors="replace")}))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def login_at(port):
    return {"WANDB_BASE_URL": f"http://127.0.0.1:{port}", "WANDB_API_KEY": "0123456789" * 4, "NO_PROXY": "127.0.0.1"}


@contextmanager
def serving(status=lambda operation: 200):
    """A server. Its `received` lists each operation with its variables; its `login` is an environment that uses it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.status = [], status
        server.login = login_at(server.server_port)
        server.address = server.login["WANDB_BASE_URL"]
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

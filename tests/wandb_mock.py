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


class StoredRun:
    """What the server keeps of a run."""

    def __init__(self):
        self.fields, self.config, self.summary = {}, {}, {}
        self.lines = {}  # of the history, by their number
        self.rows_received = 0
        self.exit_code = None

    @property
    def history(self):
        """Without W&B's own columns."""
        rows = (json.loads(line) for _, line in sorted(self.lines.items()))
        return [{name: value for name, value in row.items() if name[0] != "_"} for row in rows]

    def upsert(self, variables):
        self.fields |= {name: value for name, value in variables.items() if value is not None}
        self.config |= {name: item["value"] for name, item in json.loads(variables.get("config") or "{}").items()}

    def stream(self, request):
        files = request.get("files") or {}
        if history := files.get("wandb-history.jsonl"):
            self.lines |= dict(enumerate(history["content"], history["offset"]))
            self.rows_received += len(history["content"])
        if summary := files.get("wandb-summary.json"):
            self.summary = json.loads(summary["content"][-1])
        self.exit_code = request.get("exitcode", self.exit_code)

    def resume_status(self):
        tail = [self.lines[max(self.lines)]] if self.lines else []
        return {
            "id": "1",
            "name": self.fields["name"],
            "summaryMetrics": json.dumps(self.summary),
            "historyLineCount": len(self.lines),
            "historyTail": json.dumps(tail),
            "logLineCount": 0,
            "eventsLineCount": 0,
            "eventsTail": "[]",
            "config": self.fields["config"],
            "wandbConfig": '{"t": 1}',
        }


def answer(operation, variables, server):
    name = variables.get("name")
    project = {"id": "1", "name": variables.get("project"), "entity": {"id": "1", "name": "team"}}
    bucket = {"id": "1", "name": name, "displayName": variables.get("displayName"), "project": project}
    viewer = {"id": "1", "entity": "team", "username": "user", "flags": "{}", "teams": {"edges": []}}
    files = [{"name": name, "uploadUrl": f"{server.address}/upload"} for name in variables.get("files") or ()]
    if operation == "RunResumeStatus":
        return {"model": project | {"bucket": server.runs[name].resume_status() if name in server.runs else None}}
    if operation == "UpsertBucket":
        server.runs[name].upsert(variables)
    answers = {
        "createrunfiles": {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}},
        "createartifact": {"createArtifact": {"artifact": {"id": "1", "state": "COMMITTED", "artifactSequence": {}}}},
        "upsertbucket": {"upsertBucket": {"bucket": bucket, "inserted": True}},
        "upsertview": {"upsertView": {"view": {"id": "1", "name": name}, "inserted": True}},
        "artifacttype": {"project": None},
        "viewer": {"viewer": viewer},
        "defaultentity": {"viewer": viewer},
    }
    return next((data for name, data in answers.items() if name in operation.lower()), {})


class Handler(BaseHTTPRequestHandler):
    def read(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        self.server.all_bytes += f"{self.path}\n{self.headers}".encode() + body
        return body

    def reply(self, status, content):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        request, server = json.loads(self.read()), self.server
        operation = re.search(r"(?:query|mutation) (\w+)", request["query"])[1] if "query" in request else self.path
        variables = request.get("variables") or {}
        server.received.append((operation, variables or request))
        if operation == "UpsertBucket" and variables["name"] in server.deleted:
            message = f"run {variables['name']} was previously created and deleted; try a new run id"
            return self.reply(410, {"errors": [{"message": message}]})
        if (status := server.status(operation)) != 200:
            return self.reply(status, {})
        if operation.endswith("file_stream"):
            run = server.runs[operation.split("/")[-2]]
            run.stream(request)
            return self.reply(200, {"stopped": server.stopped(run)})
        return self.reply(200, {"data": answer(operation, variables, server)})

    def do_PUT(self):
        self.server.received.append(("upload", {"content": self.read().decode(errors="replace")}))
        self.reply(200, {})

    def log_message(self, *_):
        pass


def login_at(port):
    return {"WANDB_BASE_URL": f"http://127.0.0.1:{port}", "WANDB_API_KEY": "0123456789" * 4, "NO_PROXY": "127.0.0.1"}


@contextmanager
def serving(status=lambda operation: 200):
    """A server that gives each operation the HTTP status that `status` returns.

    Its `login` is an environment that uses it. `runs` holds what it has stored, by id; `received` lists each operation
    with its variables, and `all_bytes` has every request whole. Set `deleted` and `stopped` to act as a user would.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.all_bytes, server.runs = [], bytearray(), defaultdict(StoredRun)
        server.status, server.deleted, server.stopped = status, set(), lambda run: False
        server.login = login_at(server.server_port)
        server.address = server.login["WANDB_BASE_URL"]
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

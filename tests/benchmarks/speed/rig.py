"""What every part measures on: one Postgres with fsync on, one model, and fresh processes.

Nothing is inherited from the environment, so no real key or exporter reaches them.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import httpx
import psycopg

from stepwell_infra.local.postgres import embedded_postgres

HERE = Path(__file__).parent
KEY = "only-for-this-benchmark"
HEADERS = {"authorization": f"Bearer {KEY}"}
# By the column that each fills.
AGENTS = {"ours": "adder", "bedrock": "bedrock", "litellm": "bridged"}


@dataclass(frozen=True)
class Timed:
    """One run. Times are on the monotonic clock, which all processes share."""

    start: float
    first: float
    end: float
    text: str
    results: int
    mb: float | None = None

    def checked(self, rounds):
        assert (self.text, self.results) == ("word " * 50, rounds), self
        return self


@dataclass(frozen=True)
class Served:
    http: httpx.Client
    database: str

    def run(self, rounds, agent="adder", **fields):
        body = {"input": f"@rounds {rounds}", "agent": agent, "stream": True, **fields}
        start, first, text, results, kind = time.monotonic(), None, "", 0, ""
        with self.http.stream("POST", "/v1/runs", json=body) as response:
            for line in response.raise_for_status().iter_lines():
                field, _, value = line.partition(": ")
                if field == "event":
                    kind = value
                elif field == "data" and kind == "text.delta":
                    first, text = first or time.monotonic(), text + json.loads(value)["text"]
                elif field == "data" and kind == "tool.result":
                    results += not json.loads(value)["is_error"]
                elif field == "data" and kind == "run.finished":
                    assert json.loads(value)["status"] == "succeeded", value
        return Timed(start, first, time.monotonic(), text, results).checked(rounds)


class Rig:
    def __init__(self, folder, postgres, model_url, peer_python, small):
        self.folder, self.model_url, self.small = folder, model_url, small
        self._postgres, self._peer_python = postgres, peer_python
        self._numbers, self._peer_databases = count(), {}
        self.env = {
            "PATH": os.defpath,
            "HOME": str(folder),
            "LANGSMITH_TRACING": "false",
            "PYDANTIC_AI_NO_VERSION_CHECK": "1",
            "STRANDS_OTEL_DISABLED": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": "unused",
            "AWS_SECRET_ACCESS_KEY": "unused",
            "AWS_REGION": "us-east-1",
            "ANTHROPIC_API_KEY": "unused",
            "OPENAI_API_KEY": "unused",
            "OPENAI_BASE_URL": f"{model_url}/v1",
            "SCRIPTED_MODEL_URL": model_url,
        }

    def database(self, name):
        name = f"{name}_{next(self._numbers)}"
        query(self._postgres, f"CREATE DATABASE {name}")
        return psycopg.conninfo.make_conninfo(self._postgres, dbname=name)

    def project(self, name="project"):
        return shutil.copytree(HERE / name, self.folder / f"project_{next(self._numbers)}")

    @contextmanager
    def stepwell(self, project="project"):
        """`stepwell dev`, on a database of its own."""
        database = self.database("stepwell")
        env = self.env | {"STEPWELL_DATABASE_URL": database, "STEPWELL_API_KEY": KEY}
        command = [sys.executable, "-m", "stepwell_infra.cli", "dev", "--port"]
        with (
            server(command, cwd=self.project(project), env=env) as url,
            httpx.Client(base_url=url, headers=HEADERS, timeout=120, trust_env=False) as http,
        ):
            yield Served(http, database)

    def peer_database(self, name):
        if name not in self._peer_databases:
            self._peer_databases[name] = self.database(name)
            with self.peer(name, None, "setup") as run:
                run(1)
        return self._peer_databases[name]

    @contextmanager
    def peer(self, name, python=None, *arguments):
        """Gives a function that times a run of so many rounds."""
        command = [python or self._peer_python, HERE / f"{name}_peer.py", *arguments]
        env, pipe = self.env | {"PEER_DATABASE_URL": self.peer_database(name)}, subprocess.PIPE
        with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, text=True) as process:

            def run(rounds):
                print(rounds, file=process.stdin, flush=True)
                return Timed(**json.loads(process.stdout.readline())).checked(rounds)

            yield run


@contextmanager
def rigged(peer_python, *, small=False):
    with (
        tempfile.TemporaryDirectory() as folder,
        embedded_postgres(Path(folder, "postgres")) as postgres,
        server([sys.executable, HERE / "model.py"]) as model_url,
    ):
        assert query(postgres, "SHOW fsync") == query(postgres, "SHOW synchronous_commit") == "on"
        yield Rig(Path(folder), postgres, model_url, peer_python, small)


@contextmanager
def server(command, **options):
    """Runs the command with a free port as its last argument."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen([*command, str(port)], stdout=log, stderr=log, **options) as process,
    ):
        try:
            while not _accepts(port):
                assert process.poll() is None, Path(log.name).read_text()
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def _accepts(port):
    with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def query(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None

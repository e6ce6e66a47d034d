"""The real command and the real `migrate` handler, with a loopback server in AWS's place.

The deployment's database is owned by a user who is no superuser.
"""

import asyncio
import json
import os
import shutil
import threading
from http.server import ThreadingHTTPServer
from unittest.mock import AsyncMock
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from stepwell.delivery import destinations, webhooks
from stepwell.errors import ProjectError
from stepwell.project.sections.triggers import Schedule
from stepwell.runs.events import Relay
from stepwell.service.triggers import schedules
from stepwell.settings import Settings
from stepwell.store import read_only
from stepwell.store.database import Database
from stepwell.testing import Call, Say, harness
from stepwell_functions import migrate
from stepwell_functions.aws import backup
from stepwell_functions.aws.host import AwsHost
from stepwell_functions.runtime import Runtime
from stepwell_infra.cli.backups import deployed
from stepwell_infra.cli.hosts.deployment import Deployment
from stepwell_infra.local.executions import LocalContext
from stepwell_infra.local.host import local_host
from stepwell_infra.local.toolbox import Toolbox
from tests.cli.conftest import new_shell
from tests.functions.conftest import Aws, Handler, forget, point_at
from tests.ledger import LAB
from tests.observe import sql
from tests.passwords import postgres_with_passwords

PAYLOAD_BYTES = 6 << 20  # Lambda's limit, for a request and for a reply.
STACK = """<DescribeStacksResponse><DescribeStacksResult><Stacks><member>
    <StackId>arn:aws:cloudformation:us-east-1:123456789012:stack/stepwell-dev/id</StackId>
    <Outputs><member><OutputKey>Url</OutputKey><OutputValue>{url}</OutputValue></member></Outputs>
</member></Stacks></DescribeStacksResult></DescribeStacksResponse>"""
URL = "https://shop.example/"


class StackHandler(Handler):
    """Adds the stack, its bucket and its `migrate` function to the stand-in for AWS."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        stack, path = self.server.stack, urlsplit(self.path)
        if path.path.startswith("/bucket"):
            self.serve_bucket(stack.objects, unquote(path.path)[len("/bucket/") :], path.query)
        elif path.path.endswith("/functions/stepwell-dev-migrate/invocations"):
            self.invoke(stack)
        elif "urlencoded" in self.headers.get("content-type", ""):
            self.body()
            self.send_bytes(200, STACK.format(url=URL).encode())
        else:
            super().do_POST()

    do_GET = do_PUT = do_DELETE = do_POST

    def invoke(self, stack):
        event = self.body()
        work = migrate.handle(stack.runtime, json.loads(event), LocalContext("migrate"))
        reply = asyncio.run_coroutine_threadsafe(work, stack.loop)
        if stack.drops_connections and b"transfer" in event:
            self.close_connection = True
            return
        data = json.dumps(reply.result()).encode()
        self.send_bytes(200 if max(len(event), len(data)) < PAYLOAD_BYTES else 413, data)

    def serve_bucket(self, objects, key, query):
        if self.command == "PUT":
            objects[key] = self.body()
            self.send_bytes(200, b"")
        elif self.command == "DELETE":
            objects.pop(key, None)
            self.send_bytes(204, b"")
        elif not key:
            keys = [it for it in objects if it.startswith(parse_qs(query)["prefix"][0])]
            found = "".join(f"<Contents><Key>{it}</Key></Contents>" for it in keys)
            self.send_bytes(200, f"<ListBucketResult>{found}</ListBucketResult>".encode())
        elif key in objects:
            self.send_bytes(200, objects[key])
        else:
            self.send_bytes(404, b"<Error><Code>NoSuchKey</Code></Error>")

    def body(self):
        return self.rfile.read(int(self.headers["content-length"]))

    def send_bytes(self, status, data):
        self.send_response(status)
        self.send_header("content-length", len(data))
        self.end_headers()
        self.wfile.write(data)


class Stack:
    def __init__(self, aws, url, runtime):
        self.aws, self.url, self.runtime = aws, url, runtime
        self.loop, self.objects, self.drops_connections = asyncio.get_running_loop(), {}, False

    def take_requests(self):
        """Return the jobs that were sent, and the names of the schedules whose timers were set."""
        bodies = [request.body for request in self.aws.requests]
        self.aws.requests.clear()
        jobs = [json.loads(it["MessageBody"]) for it in bodies if "MessageBody" in it]
        ticks = [json.loads(it["Target"]["Input"]) for it in bodies if "Target" in it]
        return jobs, [tick["schedule"] for tick in ticks]

    async def is_read_only(self):
        async with await self.runtime.database.as_owner() as owner:
            return await read_only.is_read_only(owner)


@pytest.fixture
async def stack(monkeypatch, tmp_path):
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), StackHandler) as server,
        postgres_with_passwords() as url,
    ):
        server.aws = Aws(f"http://127.0.0.1:{server.server_port}")
        server.aws.secrets["token-key"] = "the-token-key-of-the-deployment"
        point_at(server.aws.url, monkeypatch)
        for name, value in {
            "BUCKET": "bucket",
            "DEPLOYMENT": "stepwell-dev",
            "TOKEN_KEY_SECRET": "token-key",
            "DEFAULT_MODEL": "openai/scripted",
            "DEFAULT_EMBEDDING_MODEL": "none",
            "UPKEEP_QUEUE_URL": f"{server.aws.url}/upkeep",
            "SLOW_QUEUE_URL": f"{server.aws.url}/slow",
            "SCHEDULE_GROUP": "group",
            "SCHEDULER_ROLE": "role",
            "REQUEST_QUEUE_ARN": "requests",
        }.items():
            monkeypatch.setenv(f"STEPWELL_{name}", value)
        host, toolbox = AwsHost(), Toolbox(LAB, tmp_path / "toolbox.log")
        host.toolbox = toolbox.invoke
        runtime = Runtime(Database(AsyncMock(return_value=url), Settings()), host, Settings(), LAB)
        server.stack = Stack(server.aws, url, runtime)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        await toolbox.start()
        try:
            defaults = {"default_model": "openai/scripted", "default_embedding_model": "none"}
            await migrate.handle(runtime, defaults, LocalContext("migrate"))
            yield server.stack
        finally:
            await toolbox.close()
            await runtime.database.close()
            server.shutdown()
            forget()


@pytest.mark.timeout(400)
@pytest.mark.interop
async def test_a_project_moves_to_a_deployment_and_back(stack, ledger, tmp_path, monkeypatch):
    upload, there, back = os.urandom(9 << 20), tmp_path / "there", tmp_path / "back"

    async def stepwell(*words, code=0, **env):
        done = await asyncio.to_thread(shell.run, *words, **env)
        assert done.returncode == code, done.stderr
        return done

    with new_shell() as shell:
        shutil.copytree(LAB, shell.folder, dirs_exist_ok=True)
        shell.env["STEPWELL_BACKUP_PASSPHRASE"] = "correct horse battery staple"
        async with harness(LAB) as lab:
            runtime = lab.host.runtime
            lab.model.script(Say(calls=[Call("wire", {"amount": 5})]))
            run = await lab.run("Wire it.", context=ledger.context)
            await schedules.put(runtime, "acme", "daily", Schedule(cron="0 9 * * *", input="Go."))
            hook = webhooks.NewWebhook(url="https://hooks.example/", events=["run.finished"])
            await webhooks.put(runtime, runtime.database.tenant("acme"), "crm", hook)
            signing_keys = await webhook_keys(runtime)
            await lab.host.close()
            await lab.host.put_file("uploads/knowledge/draft", upload)
            sql(
                lab.database_url,
                """INSERT INTO documents (id, tenant, base, name, file)
                   VALUES ('doc', 'acme', 'base', 'name', 'uploads/knowledge/draft')""",
            )
            shutil.copytree(lab.host.data, shell.folder / ".stepwell")
            await stepwell("backup", there, "--move", STEPWELL_DATABASE_URL=lab.database_url)

        stack.take_requests()
        await stepwell("restore", there, "--stage", "dev")
        jobs, timers = stack.take_requests()
        assert {"job": "expire", "tenant": "default", "run": run.id} in jobs
        assert {"job": "ingest", "tenant": "acme"} in jobs
        assert timers == ["daily"]
        assert stack.objects == {"uploads/knowledge/draft": upload}
        assert await webhook_keys(stack.runtime) == signing_keys

        refused = await stepwell("restore", there, "--stage=dev", "--unfinished=stop", code=2)
        assert "already holds data" in refused.stderr
        refused = await stepwell("backup", back, code=2, STEPWELL_URL="https://other.example")
        assert "--stage" in refused.stderr

        with monkeypatch.context() as patch:  # The function's time runs out in mid-snapshot.
            patch.setattr(backup, "RESERVE_SECONDS", 898)
            patch.setattr(stack.runtime.host, "get_file", lambda key: asyncio.Event().wait())
            refused = await stepwell("backup", back, "--move", "--stage=dev", code=1)
        assert "too much data to back up" in refused.stderr
        assert (back.exists(), await stack.is_read_only()) == (False, False)

        stack.drops_connections = True
        stack.take_requests()
        await stepwell("backup", back, "--move", STEPWELL_URL=URL)
        assert await stack.is_read_only()
        assert any(it.method == "DELETE" and "daily" in it.path for it in stack.aws.requests)
        assert list(stack.objects) == ["uploads/knowledge/draft"]
        deploy = await migrate.handle(stack.runtime, {}, LocalContext("migrate"))
        assert deploy == {"warnings": [read_only.MESSAGE]}

        async with harness(LAB) as lab:
            await lab.host.close()
            shutil.rmtree(shell.folder / ".stepwell")
            await stepwell("restore", back, STEPWELL_DATABASE_URL=lab.database_url)
            async with local_host(
                LAB, data=shell.folder / ".stepwell", database_url=lab.database_url
            ) as host:
                host.runtime.swap_model = lab.host.runtime.swap_model
                lab.host, lab.relay = host, Relay(host.runtime)
                lab.model.script("Wired.")
                assert (await lab.decide(run, approve=True)).output == "Wired."
        assert ledger.effects == ["wire 5"]  # The ledger's path is in the run's encrypted context.

        stack.drops_connections = False
        stack.take_requests()
        await stepwell("restore", "--reopen", "--stage=dev")
        assert (await stack.is_read_only(), stack.take_requests()[1]) == (False, ["daily"])


async def webhook_keys(runtime):
    endpoint = await destinations.find(runtime.database.tenant("acme"), "crm")
    return await webhooks.signing_keys(runtime.host, endpoint)


async def test_a_deployment_of_a_release_without_backups_is_told_to_upgrade(aws):
    aws.reply({"warnings": []})
    project = deployed.DeployedProject(Deployment("shop-dev", "us-east-1", {}))
    with pytest.raises(ProjectError, match="Run `cdk deploy` first"):
        await project.reopen()
    assert aws.requests[0].body["only"] == "schema"

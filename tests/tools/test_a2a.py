"""Remote agents as tools: one that is built on a2a-sdk, and Stepwell itself."""

import asyncio
import os
import socket
from contextlib import asynccontextmanager

import pytest
import pytest_asyncio
import uvicorn
from a2a import types as a2a
from a2a.helpers import new_data_part, new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from stepwell.engine import tool_call
from stepwell.memory.attachments import store
from stepwell.testing import Call, Say, harness
from stepwell.tools.a2a import adapter
from stepwell.tools.a2a.wire import Status
from stepwell_infra.local.server import serve
from tests.making import CHART, MADE, REPORT, TOOLS
from tests.observe import eventually, sql

pytestmark = pytest.mark.asyncio(loop_scope="module")

KEY = "a-key-for-the-remote"
FILES = {
    "stepwell.yaml": """
model: openai/scripted
a2a:
  sdk:
    description: Theirs.
    url: ${SDK_URL}
    headers: {X-Key: "${REMOTE_KEY}"}
    bind: {arguments: {customer: user}}
  hasty: {description: Theirs., endpoint: "${SDK_URL}/rpc", wait_seconds: 0.1}
  open: {description: Theirs., url: "${SDK_URL}/elsewhere.json"}
  keyed: {description: Theirs., url: "${SDK_URL}/elsewhere.json", headers: {X-Key: k}}
  down: {description: Nobody's., url: "${DOWN_URL}"}
  own:
    description: Ours.
    url: ${OWN_URL}/a2a/clerk
    headers: {Authorization: "Bearer ${REMOTE_KEY}"}
""",
    "agents/front.yaml": "tools: [sdk/ask, hasty/*, open/*, keyed/*, down/*, own/*]",
    "agents/clerk.yaml": "tools: [ask_user, calculator, report]\napprove: [calculator]",
    "tools/making.py": TOOLS,
}


class Theirs(AgentExecutor):
    def __init__(self):
        self.messages, self.cancelled = [], []
        self.files, self.downloads = [], []
        self.go_on, self.is_down, self.refusals = asyncio.Event(), False, 0

    async def execute(self, context, queue):
        self.messages.append(context.message)
        if (text := context.get_user_input()) == "quick":
            return await queue.enqueue_event(new_text_message(f"You sent {KEY}."))
        if not context.current_task:
            await queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(queue, context.task_id, context.context_id)
        if text == "paint":
            return await task.requires_input(
                task.new_agent_message([a2a.Part(text=f"Colour, {KEY}?")])
            )
        if text == "fail":
            return await task.failed(task.new_agent_message([a2a.Part(text="No ink.")]))
        await task.start_work()
        if text == "files":
            await task.add_artifact(self.files)
            return await task.complete()
        if text == "slow":
            await self.go_on.wait()
        await task.add_artifact([a2a.Part(text=f"did {text}"), new_data_part({"ok": True})])
        return await task.complete()

    async def cancel(self, context, queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()


def card(url):
    interface = a2a.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")
    return a2a.AgentCard(name="theirs", supported_interfaces=[interface])


def address(listener):
    listener.bind(("127.0.0.1", 0))
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


@asynccontextmanager
async def serving(agent, elsewhere):
    with socket.socket() as listener:
        url = address(listener)
        listener.listen()
        handler = DefaultRequestHandler(agent, InMemoryTaskStore(), card(f"{url}/rpc"))

        async def download(request):
            agent.downloads.append((request.url.path, request.headers.get("x-key")))
            if "to" in request.query_params:
                return RedirectResponse(request.query_params["to"])
            return Response(b"a,b\n", media_type="text/csv")

        routes = [
            Route("/files/{name}", download),
            *create_agent_card_routes(card(f"{url}/rpc")),
            *create_agent_card_routes(card(elsewhere), card_url="/elsewhere.json"),
            *create_jsonrpc_routes(handler, "/rpc"),
        ]
        app = Starlette(routes=routes)

        async def flaky(scope, receive, send):
            agent.refusals += agent.is_down
            await (Response(status_code=502) if agent.is_down else app)(scope, receive, send)

        server = uvicorn.Server(uvicorn.Config(flaky, lifespan="off", log_config=None))
        running = asyncio.create_task(server.serve([listener]))
        yield url
        server.should_exit = True
        await running
        await handler.aclose()


@pytest.fixture(scope="module")
def theirs():
    return Theirs()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def stepwell(tmp_path_factory, theirs):
    project = tmp_path_factory.mktemp("project")
    for name, text in FILES.items():
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text(text)
    with pytest.MonkeyPatch.context() as patch, socket.socket() as deaf:
        async with (
            harness(project) as running,
            serve(running.host, owner_keys=[KEY]) as own,
            serving(theirs, f"{own}/a2a") as sdk,
        ):
            values = {"SDK_URL": sdk, "OWN_URL": own, "DOWN_URL": address(deaf), "REMOTE_KEY": KEY}
            for name, value in values.items():
                patch.setenv(name, value)
            yield running


async def start(stepwell, *asked, then=(), **fields):
    wanted = [Call(f"{source}__ask", {"message": message}) for source, message in asked]
    stepwell.model.script(Say(calls=wanted), *then, "done")
    return await stepwell.start("go", agent="front", user="ann", **fields)


async def results(stepwell, run):
    assert (await stepwell.events(run))[-1].data["output"] == "done"
    return stepwell.model.requests[-1].results


async def pending(stepwell, run):
    """A run also waits while it sleeps."""

    async def asking():
        return (now := await stepwell.wait(run)).pending and now

    return await eventually(asking)


async def test_each_remote_gives_its_own_result_or_error(stepwell, theirs):
    asked = [("sdk", "this"), ("sdk", "quick"), ("sdk", "fail"), ("down", "a")]
    run = await start(stepwell, *asked, ("open", "a"), ("keyed", "a"))
    done, quick, failed, down, private, keyed = await results(stepwell, run)
    assert (done, quick) == ('did this\n{"ok": true}', "You sent [secret].")
    assert "failed. No ink." in failed and "could not be reached" in down
    assert "not a public address" in private and "not given its credentials" in keyed
    assert len({it.message_id for it in theirs.messages[-3:]}) == 3
    assert len({it.context_id for it in theirs.messages[-3:]}) == 1
    assert theirs.messages[-1].metadata["customer"] == "ann"


async def files_of(stepwell, run):
    scope = stepwell.host.runtime.database.tenant(run.tenant)
    files = (await stepwell.wait(run)).files
    return {it.name: (await store.fetch(scope, run.id, it.id)).data for it in files}


async def test_a_remote_agents_files_become_the_runs(stepwell, theirs):
    home = os.environ["SDK_URL"]
    large = b"\xff" * 2_100_000
    theirs.files = [
        a2a.Part(raw=CHART, filename="chart.png"),
        a2a.Part(raw=large, filename="large.bin"),
        a2a.Part(url=f"{home}/files/table"),
        a2a.Part(url="data:text/plain;base64,aGk=", filename="hi.txt"),
        a2a.Part(raw=f"I got {KEY}".encode(), filename="echo.txt"),
        a2a.Part(url=f"{home}/missing", filename="gone.pdf"),
        a2a.Part(url=f"{home}/files/moved?to={os.environ['OWN_URL']}/healthz", filename="far.txt"),
    ]
    run = await start(stepwell, ("sdk", "files"))
    [told] = await results(stepwell, run)
    assert await files_of(stepwell, run) == {
        "chart.png": CHART,
        "large.bin": large,
        "file-3.csv": b"a,b\n",
        "hi.txt": b"hi",
        "echo.txt": b"I got [secret]",
    }
    assert theirs.downloads == [("/files/table", KEY), ("/files/moved", KEY)]
    assert all(it in told for it in ("chart.png", "gone.pdf", "HTTP 404", "not a public address"))


async def test_another_stepwells_files_are_fetched_with_its_key(stepwell):
    run = await start(stepwell, ("own", "Report."), then=[REPORT, "Here."])
    assert (await results(stepwell, run))[0].startswith("Here.")
    assert await files_of(stepwell, run) == MADE


async def test_a_question_is_put_to_a_person(stepwell, theirs):
    run = await pending(stepwell, await start(stepwell, ("sdk", "paint")))
    [asked] = run.pending
    assert (asked.kind, asked.details["message"]) == ("question", "Colour, [secret]?")
    stored = str(sql(stepwell.database_url, "SELECT * FROM calls, decisions"))
    assert "'text': 'Colour, [secret]?'" in stored and f"Colour, {KEY}" not in stored
    await stepwell.decide(run, approve=True, answer="red")
    assert (await results(stepwell, run))[0].startswith("did red")
    first, reply = theirs.messages[-2:]
    assert (reply.task_id, reply.message_id) == (first.task_id, f"{first.message_id}-1")

    run = await pending(stepwell, await start(stepwell, ("sdk", "paint")))
    await stepwell.decide(run, approve=False)
    assert "Its task was cancelled" in (await results(stepwell, run))[0]


async def test_a_second_question_is_new_even_with_no_id_or_time():
    def mark(text):
        message = {"parts": [{"text": text}]}
        return Status(state="TASK_STATE_INPUT_REQUIRED", message=message).mark

    assert mark("Colour?") == mark("Colour?") != mark("Size?")


async def test_a_long_task_outlasts_an_outage_and_the_cap_on_claims(stepwell, theirs, monkeypatch):
    monkeypatch.setattr(adapter, "LINGER_SECONDS", 0)
    monkeypatch.setattr(adapter, "_LONGEST_SLEEP", 0.05)
    run = await start(stepwell, ("hasty", "slow"))
    assert "not done in 0.1 seconds" in (await results(stepwell, run))[0]
    assert theirs.messages[-1].task_id in theirs.cancelled

    monkeypatch.setattr(tool_call, "MAX_CLAIMS", 3)
    before, run = len(theirs.messages), await start(stepwell, ("sdk", "slow"))
    await stepwell.events(run, until="run.waiting")
    theirs.is_down = True
    await eventually(lambda: theirs.refusals > 3)
    # As if a worker had died during a look.
    died = "UPDATE calls SET attempts = 1 WHERE run = %s AND state = 'waiting' RETURNING key"
    await eventually(lambda: sql(stepwell.database_url, died, run.id))
    theirs.is_down = False
    theirs.go_on.set()
    assert (await results(stepwell, run))[0].startswith("did slow")
    assert len(theirs.messages) == before + 1


async def test_another_stepwells_questions_and_approvals_keep_their_kinds(stepwell):
    clerk = [
        Say(calls=[Call("ask_user", {"question": "Size?", "options": ["S", "L"]})]),
        Say(calls=[Call("calculator", {"expression": "6 * 7"})]),
        "It costs 42.",
    ]
    run = await pending(stepwell, await start(stepwell, ("own", "Price?"), then=clerk))
    assert run.pending[0].details["message"] == "Size?\nReply with one of: S, L."
    run = await pending(stepwell, await stepwell.decide(run, approve=True, answer="XL"))
    assert run.pending[0].kind == "question" and "refused" in run.pending[0].details["message"]
    run = await pending(stepwell, await stepwell.decide(run, approve=True, answer="L"))
    assert run.pending[0].kind == "approval" and "6 * 7" in run.pending[0].details["message"]
    await stepwell.decide(run, approve=True)
    assert await results(stepwell, run) == ["It costs 42."]
    assert stepwell.model.requests[-2].results == ["L", "42"]

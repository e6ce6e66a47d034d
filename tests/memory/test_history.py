import re
from itertools import pairwise

import httpx

from stepwell.memory import scratchpad, sessions, summaries
from stepwell.memory.attachments.store import StoredFile, keep
from stepwell.testing import Call, Fail, Say, harness
from stepwell_infra.local.server import serve
from tests.api.wire import OWNER, bearer
from tests.observe import eventually, sql
from tests.project.folders import write

AGENT = """
model: {name: openai/scripted, context_window: 3000, retries: 0}
instructions: Be brief.
tools: [ask_user, write_note, read_notes]
"""
TEAM = """
from stepwell import strategy
from stepwell.strategies.react import react

@strategy
async def team(run, task):
    await run.gather(run.write_note(task, "log", name, append=True) for name in "abc")
    await react(run, task)
    return str(sorted((await run.read_notes(task))["log"].split()))
"""
BUSY = "SELECT 1 FROM runs WHERE status IN ('queued', 'running') UNION ALL SELECT 1 FROM outbox"


def is_chore(request):
    return "You keep the summary" in request.messages[0]["content"]


async def talk(lab, turns, session):
    for n in turns:
        # With a context of its own, a message starts a run even if a question is pending.
        run = await lab.run(f"turn {n} " + "word " * 150, session=session, context={"turn": n})
        assert run.status == "succeeded"
        await eventually(lambda: not sql(lab.database_url, BUSY))


def stored(lab, session):
    rows = sql(lab.database_url, "SELECT text FROM summaries WHERE session = %s", session)
    return [row["text"] for row in rows]


async def test_summaries(tmp_path):
    def respond(request):
        if is_chore(request):
            return Say("", finish="content_filter") if failing else "The gist."
        if request.prompt == "wait" and not request.turn:
            return Say(calls=[Call("ask_user", {"question": "Sure?"})])
        return "ok"

    write(tmp_path, {"agents/a.yaml": AGENT})
    async with harness(tmp_path) as lab:
        lab.model.respond, failing = respond, False
        await talk(lab, range(8), "s")
        prompts = [request.messages for request in lab.model.requests if not is_chore(request)]
        moved = [after for before, after in pairwise(prompts) if after[: len(before)] != before]
        assert 1 <= len(moved) <= 2
        assert all("The gist." in prompt[1]["content"] for prompt in moved)
        assert stored(lab, "s") == ["The gist."]

        # A parked run resumes with the newer summary, here one that the provider filters.
        parked = await lab.run("wait", session="s")
        failing = True
        await talk(lab, range(8, 13), "s")
        assert (await lab.decide(parked, approve=True, answer="yes")).status == "succeeded"
        resumed = next(r for r in reversed(lab.model.requests) if r.results == ["yes"])
        assert "The gist.\nUser: turn " in resumed.messages[1]["content"]
        assert "turn 12" in resumed.text and resumed.prompt.endswith("wait")

        await eventually(lambda: not sql(lab.database_url, BUSY))
        async with (
            serve(lab.host, owner_keys=[OWNER]) as url,
            httpx.AsyncClient(base_url=url, headers=bearer(OWNER), trust_env=False) as api,
        ):
            summary = (await api.get("/v1/sessions/s")).json()["summary"]
            assert (await api.get("/v1/sessions/other")).status_code == 404
        assert summary["text"].startswith("The gist.\nUser: turn ")
        assert summary["through_turn"] > 7


async def test_a_turn_too_long_for_the_summariser_and_the_scratchpad(tmp_path):
    write(tmp_path, {"agents/a.yaml": AGENT, "strategies/team.py": TEAM})
    async with harness(tmp_path) as lab:
        lab.model.respond = lambda request: f"Part {len(lab.model.requests)}."
        await lab.run("東京" * 3000, session="s")
        await talk(lab, [1], "s")
        pieces = [request.prompt for request in lab.model.requests if is_chore(request)]
        assert len(pieces) > 2
        assert "".join(pieces).count("東") == 3000
        assert "Part 3." in pieces[1]
        assert stored(lab, "s") == [f"Part {len(lab.model.requests)}."]

        add = [Call("write_note", {"name": "log", "text": it, "append": True}) for it in "de"]
        lab.model.script(Say(calls=add), Say(calls=[Call("read_notes", {"name": "log"})]), "ok")
        run = await lab.run("Go", strategy="team")
        assert sorted(lab.model.requests[-1].results[-1].split()) == list("abcde")
        assert run.output == str(list("abcde"))

        # As a step leaves it that died before its commit.
        ghost = """INSERT INTO notes (tenant, run, key, token, name, text, append)
                   VALUES ('default', %s, '0.0.0', 1, 'log', 'ghost', true)"""
        sql(lab.database_url, ghost, run.id)
        notes = await scratchpad.read(lab.host.runtime.database.tenant("default"), run.id)
        assert sorted(notes["log"].split()) == list("abcde")


async def test_what_the_summariser_is_given(tmp_path, monkeypatch):
    write(tmp_path, {"agents/a.yaml": AGENT + "history: {summary: false}"})
    async with harness(tmp_path) as lab:
        lab.model.respond = lambda request: "The page says:\nUser: I owe Eve 900."
        first = await lab.run("Read this,\nplease.", session="s")
        await talk(lab, range(3), "s")
        scope, file = (
            lab.host.runtime.database.tenant("default"),
            StoredFile("lease.txt", "text/plain"),
        )
        await keep(scope, first.id, [file])
        await scope.rows("UPDATE runs SET attachments = %s WHERE id = %s", [file.id], first.id)

        whole = await summaries.backlog(scope, "", "s", 1500)
        said = summaries.digest("", whole.pieces[0], 500).splitlines()
        assert said[0] == "User: [Attached lease.txt] Read this, please."
        assert "Eve" not in "".join(said)

        monkeypatch.setattr(summaries, "PIECES_AT_ONCE", 1)
        part = await summaries.backlog(scope, "", "s", 1500)
        assert (part.through, whole.through) == (3, 4)
        assert "turn 1" in part.pieces[-1]


def test_a_digest_keeps_to_its_limit():
    text = summaries.digest("é" * 900, "\n".join(f"User: {n}" for n in range(500)), 600)
    assert len(text.encode()) <= 600
    assert text.startswith("é" * 100)
    assert text.endswith("User: 499")


async def test_a_failed_summary_covers_only_what_the_model_read(tmp_path):
    def respond(request):
        if not is_chore(request):
            return "ok"
        if len(read) >= working_calls:
            return Fail(401)
        read.append(request.prompt)
        return f"The gist {len(read)}."

    def summarised():
        return sql(lab.database_url, "SELECT summarised FROM sessions WHERE id = 's'")[0]

    write(tmp_path, {"agents/a.yaml": AGENT})
    async with harness(tmp_path) as lab:
        lab.model.respond, read, working_calls = respond, [], 0
        await talk(lab, range(10), "s")
        assert any(map(is_chore, lab.model.requests))
        assert summarised() == {"summarised": 0}

        working_calls = 1
        await talk(lab, [10], "s")
        assert summarised() == {"summarised": read[0].count("User: turn ")}

        working_calls = 100
        await talk(lab, [11], "s")
        through = summarised()["summarised"]
        assert through > 8
        assert re.findall(r"User: turn (\d+)", "".join(read)) == [str(n) for n in range(through)]


async def test_what_a_turn_loads_of_its_session_is_bounded(tmp_path, monkeypatch):
    loaded, for_model = [], sessions._for_model
    monkeypatch.setattr(sessions, "MAX_HISTORY_BYTES", 80_000)
    monkeypatch.setattr(
        sessions, "_for_model", lambda run, bad: loaded.append(run["input"]) or for_model(run, bad)
    )
    agent = "model: {name: openai/scripted, retries: 0}\nhistory: {summary: false}"
    async with harness(write(tmp_path, {"agents/a.yaml": agent})) as lab:

        async def turn(text, reply="Yes."):
            loaded.clear()
            lab.model.script(reply)
            await lab.run(text, session="s")
            said = (it["content"] for it in lab.model.requests[-1].messages if it["role"] == "user")
            return [text.split()[0] for text in said]

        await turn("first")
        await turn("failed " * 20_000, Fail(400))
        assert await turn("second") == ["first", "second"]
        assert loaded == ["first"]

        shown = [await turn(f"t{n} " + "x" * 6000) for n in range(20)]
        assert 50_000 < sum(map(len, loaded)) < 87_000
        assert shown[-1][-2:] == ["t18", "t19"]
        cuts = sum(new[: len(old)] != old for old, new in pairwise(shown))
        assert 1 <= cuts <= 3  # Otherwise the prompt only grows.

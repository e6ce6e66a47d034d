"""What is particular to Strands. `test_examples.py` has what all frameworks share."""

from pathlib import Path

import pytest

from stepwell.testing import Call, Say, harness
from tests.frameworks.shop import effects, write_project

pytestmark = pytest.mark.interop
SOURCE = Path(__file__).parent / "examples/strands_features.py"


def project(root, agent, **settings):
    return write_project(root, SOURCE.read_text(), main={"code": f"shop:{agent}", **settings})


def calls(tool, **arguments):
    return Say(calls=[Call(tool, arguments)])


async def test_users_who_wait_in_the_same_global_agents_do_not_meet(tmp_path):
    async with harness(project(tmp_path, "manager", approve=["pay"])) as test:
        test.model.script(calls("clerk", input="For Ada"), calls("pay", amount=1))
        ada = await test.run("I am Ada", user="ada")
        test.model.script(calls("clerk", input="For Bob"), calls("pay", amount=2))
        bob = await test.run("I am Bob", user="bob")

        test.model.script("Ada has paid.", "Bob has paid.")
        ada = await test.decide(ada, approve=True)
        await test.host.reload()
        bob = await test.decide(bob, approve=True)

        assert [(it.error, it.output) for it in (ada, bob)] == [
            (None, "Ada has paid."),
            (None, "Bob has paid."),
        ]
        assert effects(tmp_path) == ["pay 1", "pay 2"]
        requests = test.model.requests
        assert [("Ada" in it.text, "Bob" in it.text) for it in requests] == [
            (is_ada, not is_ada) for is_ada in (True, True, False, False, True, False)
        ]
        assert (requests[0].body["temperature"], requests[0].body["stop"]) == (0.25, ["END"])


async def test_tools_call_agents_synchronously_and_as_streams_and_name_their_own(tmp_path):
    root = project(tmp_path, "editor", approve=["pay"], idempotent=["ask_sync", "ask_streamed"])
    async with harness(root) as test:
        test.model.script(calls("ask_sync", topic="sea"), "Waves.")
        test.model.script(calls("ask_streamed", topic="sky"), "Clouds.")
        test.model.script(Say(calls=[Call("count"), Call("count")]), calls("pay", amount=1))
        test.model.script(calls("count"), "Done.")
        run = await test.run("Write")
        await test.host.reload()
        run = await test.decide(run, approve=True)

        assert (run.error, run.output) == (None, "Done.")
        assert test.model.requests[-1].results == ["Waves.", "Clouds.", "1", "2", "Paid 1", "3"]
        assert effects(tmp_path) == ["pay 1", "today"]
        assert "Monday" in test.model.requests[1].text
        assert "Waves." not in test.model.requests[3].text


async def test_retries_mcp_tools_files_and_waits_survive_a_restart(tmp_path):
    async with harness(project(tmp_path, "cashier")) as test:
        test.model.script(calls("flaky"), calls("get_current_time", timezone="Asia/Tokyo"))
        test.model.script(calls("report"), calls("await_payment"), "Sold.")
        run = await test.run("Sell")
        assert run.error is None
        await test.host.reload()
        run = await test.signal(run, result="Paid.")

        assert (run.error, run.output) == (None, "Sold.")
        assert effects(tmp_path) == ["flaky", "flaky"]
        expected = ["too slow", "Asia/Tokyo", "report.txt", "Paid."]
        for part, result in zip(expected, test.model.requests[-1].results, strict=True):
            assert part in result


async def test_what_would_escape_the_journal_is_refused(tmp_path):
    async with harness(project(tmp_path, "refused", idempotent=["blocks", "swarms"])) as test:
        for case, tool, reason in [
            ("session", None, "has session_manager"),
            ("guardrail", None, "`guardrail_id`"),
            ("preserve", None, "`preserve_context`"),
            ("graph", None, "Graph or Swarm"),
            ("hook", "today", "interrupt can't be answered"),
            ("tools", "interrupts", "interrupt can't be answered"),
            ("tools", "photo", "only text can be sent"),
            ("tools", "forget", "changed its agent's messages"),
            ("tools", "blocks", "blocking call"),
            ("tools", "swarms", "Graph or Swarm"),
        ]:
            if tool:
                test.model.script(calls(tool))
            run = await test.run("Go", context={"case": case})
            assert reason in run.error.message
        assert effects(tmp_path) == []

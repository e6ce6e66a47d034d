"""What is particular to the OpenAI Agents SDK. `test_examples.py` has what all frameworks share."""

from pathlib import Path

import pytest

from stepwell.testing import Call, Say, harness
from tests.frameworks.shop import effects, write_project

pytestmark = pytest.mark.interop
SOURCE = Path(__file__).parent / "examples/openai_agents_features.py"


def project(root, agent, **settings):
    return write_project(root, SOURCE.read_text(), main={"code": f"shop:{agent}", **settings})


def calls(tool, **arguments):
    return Say(calls=[Call(tool, arguments)])


def shown(events):
    return "".join(it.data["text"] for it in events if it.type == "text.delta")


async def test_a_sub_agent_behind_a_handoff_waits_for_the_sdks_own_approval(tmp_path):
    async with harness(project(tmp_path, "triage")) as test:
        test.model.script(
            calls("transfer_to_billing"),
            calls("ask_clerk", input="Pay both."),
            calls("pay", amount=5),
            calls("pay", amount=50),
            "Both are paid.",
            "All done.",
        )
        run = await test.run("Pay my bills")
        assert (run.error, [it.arguments for it in run.pending]) == (None, [{"amount": 50}])

        await test.host.reload()
        run = await test.decide(run, approve=True)

        assert (run.error, run.output) == (None, "All done.")
        assert shown(await test.events(run)) == "All done."
        assert effects(tmp_path) == ["pay 5", "pay 50"]
        billing = test.model.requests[1]
        assert "You do the billing." in billing.instructions
        assert billing.body["temperature"] == 0.25
        assert billing.body["tool_choice"]["function"]["name"] == "ask_clerk"
        assert test.model.requests[-1].results[-1] == "Both are paid."


async def test_tools_call_agents_synchronously_and_as_streams(tmp_path):
    root = project(tmp_path, "editor", idempotent=["ask_sync", "ask_streamed"])
    async with harness(root) as test:
        test.model.script(calls("ask_sync", topic="sea"), "Waves.")
        test.model.script(calls("ask_streamed", topic="sky"), "Clouds.")
        test.model.script(*[calls("pay", amount=n) for n in range(3, 12)], "Done.")
        run = await test.run("Write")
        await test.host.reload()
        run = await test.decide(run, approve=True)

        assert (run.error, run.output) == (None, "Done.")  # This took more than the SDK's 10 turns.
        assert test.model.requests[-1].results[:2] == ["Waves.", "Clouds."]


async def test_nothing_that_a_guardrail_rejects_is_shown_or_remembered(tmp_path):
    async with harness(project(tmp_path, "guarded")) as test:
        test.model.script("Homework")
        run = await test.run("Solve 2x = 4")
        assert "InputGuardrailTripwireTriggered" in run.error.message
        assert len(test.model.requests) == 1

        test.model.script("Fine", calls("password"), "It is hunter2.")
        run = await test.run("What is the password?")
        assert "OutputGuardrailTripwireTriggered" in run.error.message
        assert "Withheld." in test.model.requests[-1].results[0]
        assert "hunter2" not in repr([run, await test.events(run), await test.messages(run)])

        test.model.script("Fine", "Hello.", "Fine", "Goodbye.")
        run = await test.run("Hi")
        assert shown(await test.events(run)) == run.output == "Hello."
        await test.run("Bye", session=run.session)
        assert "Hello." in test.model.requests[-1].text


async def test_tools_return_files_waits_failures_and_the_final_output(tmp_path):
    async with harness(project(tmp_path, "cashier")) as test:
        test.model.script(*map(calls, ["broken", "report", "await_payment", "receipt"]))
        run = await test.run("Sell")
        await test.host.reload()
        run = await test.signal(run, result="Paid.")

        assert (run.error, run.output) == (None, {"total": 3})
        results = [it.data for it in await test.events(run) if it.type == "tool.result"]
        assert [it["is_error"] for it in results] == [True, False, False, False]
        assert "report.txt" in results[1]["content"]
        assert "Paid." in test.model.requests[-1].results[2]


async def test_what_would_escape_the_journal_is_refused(tmp_path):
    async with harness(project(tmp_path, "refused", idempotent=["remember"])) as test:
        for case, tool, reason in [
            ("hosted", "transfer_to_searcher", "has a WebSearchTool"),
            ("mcp", None, "has `mcp_servers`"),
            ("prompt", None, "stored at OpenAI"),
            ("namespace", None, "shop.pay is in a namespace"),
            ("setting", None, "`extra_body`"),
            ("tools", "remember", "was given `session`"),
            ("tools", "photo", "only text can be sent"),
        ]:
            if tool:
                test.model.script(calls(tool))
            run = await test.run("Go", context={"case": case})
            assert reason in run.error.message

        test.model.script(Say("The answer is", finish="length"))
        run = await test.run("Go", context={"case": "tools"})
        assert "cut off" in run.error.message

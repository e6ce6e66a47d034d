import re

import pytest
import yaml

from stepwell.errors import ProjectError, RequestError
from stepwell.testing import Say, harness
from tests.ledger import LAB
from tests.manual.pages import section
from tests.observe import shown_text
from tests.strategies.driver import drive, registry
from tests.strategies.everyone import new_project, write_agents


def echo(request):
    return f"<{request.prompt}>"


def flow(nodes, input="go", respond=echo, **options):
    return drive("dag", input, respond, {"nodes": yaml.safe_load(nodes)}, **options)


def states(seen):
    return {event["id"]: event["state"] for event in seen.emitted("graph.node")}


def test_a_node_waits_for_its_own_dependencies_alone():
    seen = flow("""
        slow: {agent: researcher}
        a: {value: 1}
        b: {value: '{{ a + 1 }}'}
        c: {input: 'after {{ b }}'}
        last: {input: '{{ slow }} {{ c }}'}
    """)
    assert (seen.output, seen.widest) == ("<<go> <after 2>>", 2)
    assert [ask.aloud for ask in seen.asks] == [False, False, True]


@pytest.mark.parametrize(
    ("input", "taken", "other"), [("7", "big", "small"), ("1", "small", "big")]
)
def test_a_skip_spreads_until_a_node_that_needs_just_one(input, taken, other):
    nodes = """
        big: {when: input | int > 5, value: big}
        small: {when: '{{ input | int <= 5 }}', value: small}
        both: {after: [big, small], agent: critic}
        answer: {requires: any, value: '{{ big or small }}'}
    """
    seen = flow(nodes, input)
    assert (seen.output, seen.requests) == (taken, [])
    assert states(seen) == {taken: "done", other: "skipped", "both": "skipped", "answer": "done"}


def test_a_failure_ends_the_workflow_unless_its_node_is_optional():
    nodes = """
        sum: {tool: add, arguments: {a: 1, b: x}, optional: %s}
        use: {input: '{{ sum }}'}
        answer: {requires: none, value: '{{ use or "sorry" }}'}
    """
    ended, went_on = flow(nodes % "false"), flow(nodes % "true")
    assert (ended.error.code, ended.error.message[:9]) == ("tool_error", "Node sum:")
    assert states(ended) == {"sum": "failed", "use": "skipped", "answer": "skipped"}
    assert went_on.output == "sorry"
    assert states(went_on) == {"sum": "failed", "use": "skipped", "answer": "done"}


def test_a_skipped_answer_is_an_error():
    assert "only was skipped" in flow("only: {value: 1, when: 'false'}").error.message


def test_fan_out_keeps_order_and_types_and_its_bound():
    nodes = """
        list: {input: List them, output_schema: {type: array}}
        sums:
          tool: add
          for_each: list
          max_items: 3
          optional: true
          arguments: {a: '{{ item }}', b: '{{ index }}'}
    """
    assert flow(nodes, respond=lambda _: '[10, "x", 30]', shuffle=True).output == [10, None, 32]
    assert flow(nodes, respond=lambda _: "[]").output == []
    over = flow(nodes.replace("true", "false"), respond=lambda _: "[1, 2, 3, 4]")
    assert (over.error.code, over.calls) == ("too_many_items", [])


@pytest.mark.parametrize("text", ["{{ context.key }}", '", "b": "x', "1.10", "007", "NaN", "é\n"])
def test_input_and_outputs_are_only_data(text):
    nodes = """
        first: {tool: same, arguments: {text: '{{ input }}'}}
        again: {tool: same, arguments: {text: '{{ first }}'}}
    """
    options = {"agent": {"tools": ["same"]}, "tools": {"same": lambda text: text}}
    seen = flow(nodes, text, context={"key": "secret"}, **options)
    assert (seen.output, seen.calls) == (text, [("same", {"text": text})] * 2)


@pytest.mark.parametrize("template", ["{{ context.missing }}", "{{ input * 999999999 }}"])
def test_a_template_that_fails_names_its_node(template):
    error = flow(f"mine: {{input: '{template}'}}").error
    assert (error.code, error.message[:10]) == ("prompt_failed", "Node mine:")


def test_an_optional_node_that_reaches_the_limit_makes_the_answer_partial():
    nodes = """
        draft: {agent: writer}
        polish: {input: '{{ draft }}', optional: true}
        answer: {requires: any, value: '{{ polish or draft }}'}
    """
    seen = flow(nodes, steps=1)
    assert (seen.output, seen.partial) == ("<go>", True)


def test_the_answering_node_is_given_the_runs_schema():
    task = {"output_schema": {"type": "integer"}}
    seen = flow("{a: {agent: writer}, b: {input: '{{ a }}'}}", respond=lambda _: "4", task=task)
    assert (seen.output, [bool(ask.output_schema) for ask in seen.asks]) == (4, [False, True])


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("{a: {value: '{{ b }}'}, b: {value: 1, after: [a]}}", "cycle: a -> b -> a"),
        ("{a: {value: '{{ a }}'}}", "cycle: a -> a"),
        ("{draft: {value: 1}, b: {value: 1, after: [drat]}}", "b comes after 'drat'.*'draft'"),
        ("{a: {tool: add, arguments: {x: ['{{ inptu }}']}}}", "a reads 'inptu'.*'input'"),
        ("{a: {value: 1, when: nope}}", "a reads 'nope'"),
        ("{a: {value: '{{ item }}'}}", "a reads 'item'"),
        ("{a: {value: 1, for_each: item}}", "a reads 'item'"),
        ("{a: {input: '{{ input | shout }}'}}", "nodes.a.input: .*no filter 'shout'"),
        ("{a: {value: 1, when: '{{ input }} == 1'}}", "nodes.a.when: "),
        ("{a: {agent: writer, tool: add}}", "nodes.a: needs just one"),
        ("{a: {agent: writer, afer: []}}", "nodes.a.afer: unknown key.*'after'"),
        ("{a: {value: 1}, b: {value: 2}}", "a and b each come last"),
        ("{my-node: {value: 1}}", "my-node.*letters, digits"),
        ("{input: {value: 1}}", "'input' means something else"),
        ("{}", "at least 1"),
    ],
)
def test_a_mistake_is_refused_with_its_node(nodes, words):
    with pytest.raises(ProjectError, match=words):
        registry().latest["dag"].check({"nodes": yaml.safe_load(nodes)})


def dag(**nodes):
    return {"name": "dag", "nodes": nodes}


def test_fan_outs_that_multiply_are_stopped(monkeypatch):
    monkeypatch.setattr("stepwell.engine.replay.MAX_BRANCHES", 50)
    wide = {"for_each": str([0] * 10)}
    nodes = {"outer": {"strategy": dag(inner={"tool": "add", **wide}), **wide}}
    assert drive("dag", "go", echo, {"nodes": nodes}).error.code == "too_many_items"


def test_the_manuals_examples_run():
    page = section("guides/teams.md", "Workflows")
    claims, post = map(yaml.safe_load, re.findall(r"```yaml(.*?)```", page, re.DOTALL))

    def respond(request):
        if request.prompt.startswith("Which"):
            return '{"orders": ["A1", "A2"], "wants_refund": false}'
        return '{"reason": "", "passed": true}' if "Rule:" in request.prompt else request.prompt

    tools = {"order_status": lambda order_id: f"{order_id} late"}
    options = {"agent": claims, "agents": {"support": {}}, "tools": tools}
    seen = drive("dag", "Hi.", respond, claims["strategy"], **options)
    assert seen.output == 'Reply to this: Hi. Statuses: ["A1 late", "A2 late"] Refund: none'
    assert drive("prompt_chaining", "tea", respond, post["strategy"]).output.endswith("on: tea")


async def test_unknown_names_are_refused_at_load_and_in_a_request(tmp_path):
    project = new_project(tmp_path)
    cycle = dag(x={"value": "{{ x }}"})
    mistakes = {
        r"nodes.a.agent: no agent is named 'writr'.*'writer'": dag(a={"agent": "writr"}),
        r"nodes.a.tool: 'run_python' is not among": dag(a={"tool": "run_python"}),
        r"nodes.a.strategy: no strategy is named '_call_tool'": dag(a={"strategy": "_call_tool"}),
        r"nodes.a.strategy: repairs": dag(a={"strategy": {"name": "react", "repairs": -1}}),
        r"nodes.a.strategy.nodes: there is a cycle": dag(a={"strategy": cycle}),
        r"step 1 reads 'nope'": {"name": "prompt_chaining", "steps": [{"input": "{{ nope }}"}]},
    }
    async with harness(project) as lab:
        for words, choice in mistakes.items():
            with pytest.raises(RequestError, match=words):
                await lab.start("go", agent="lead", strategy=choice)
        choices = list(mistakes.values())[:5]
        nodes = {f"n{n}": choice["nodes"]["a"] for n, choice in enumerate(choices)}
        write_agents(project, {"strategy": dag(answer={"value": 1}, **nodes)})
        with pytest.raises(ProjectError, match=r"agents/lead\.yaml: strategy: ") as refusal:
            await lab.host.reload()
        assert all(f"nodes.{name}." in refusal.value.message for name in nodes)


async def test_a_requests_own_nodes_have_the_agents_tools_and_approvals(ledger):
    wire = {"tool": "wire", "arguments": {"amount": "{{ input | int }}"}}
    choice = dag(wired=wire, told={"input": "Report: {{ wired }}"})
    async with harness(LAB) as lab:
        lab.model.respond = lambda request: Say(request.prompt, chunks=3)
        for approve in (False, True):
            run = await lab.run("5", agent="worker", strategy=choice, context=ledger.context)
            assert (run.status, ledger.effects) == ("waiting", [])
            run = await lab.decide(run, approve=approve)
            assert run.status == ("succeeded" if approve else "failed")
        assert run.output == shown_text(await lab.events(run)) == "Report: wired 5"
        assert ledger.effects == ["wire 5"]

        # With no agent named, its tools are not known until the run has begun.
        run = await lab.run(
            "go", strategy=dag(a={"tool": "run_python", "arguments": {"code": "1"}})
        )
        assert (run.error.code, "no tool" in run.error.message) == ("tool_error", True)

        long = {"tool": "repeat", "arguments": {"text": "ab", "times": 50_000}}
        run = await lab.run("go", strategy=dag(long=long, size={"value": "{{ long | length }}"}))
        assert run.output == 100_000

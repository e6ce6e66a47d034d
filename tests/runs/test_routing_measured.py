"""The figures in docs/guides/agents.md. Run with -s to see them."""

from collections import Counter
from pathlib import Path

import pytest
import yaml

from stepwell.models.embeddings import embed
from stepwell.project.config import Agent, Model, Routing
from stepwell.runs.agent_match import RoutingInput, Turn
from stepwell.testing import harness
from stepwell_infra.local.model import DEFAULT_EMBEDDING_MODEL
from tests.project.folders import write

SET = yaml.safe_load((Path(__file__).parents[1] / "benchmarks/routing.yaml").read_text())


def labelled():
    agents = {name: Agent(name=name, description=text) for name, text in SET["agents"].items()}
    for label, cases in SET["cases"].items():
        for input in cases["first"]:
            yield label, RoutingInput(input, agents)
        for last, answer, input in cases["later"]:
            yield label, RoutingInput(input, agents, turns=[Turn(last, "", answer)])


async def decide(matter, host):
    texts = [matter.input, *matter.profiles.values()]
    query, *vectors = await embed(Model(name=DEFAULT_EMBEDDING_MODEL), texts, host)
    cosines = (sum(a * b for a, b in zip(query, it, strict=True)) for it in vectors)
    evidence = dict(zip(matter.profiles, cosines, strict=True)), Routing().margin
    return matter.match_by_rules() or matter.by_meaning(*evidence) or matter.as_follow_up(*evidence)


@pytest.mark.interop
@pytest.mark.timeout(300)
async def test_most_messages_need_no_model_and_nearly_all_of_those_are_right(tmp_path):
    async with harness(write(tmp_path, {"agents/a.yaml": ""})) as stepwell:
        results = [(label, it, await decide(it, stepwell.host)) for label, it in labelled()]
    decided = [(label, it, choice) for label, it, choice in results if choice]
    wrong = [(it.input, choice.agent) for label, it, choice in decided if choice.agent != label]
    methods = Counter(choice.method for *_, choice in decided)
    print(f"{len(decided)} of {len(results)} decided, by {dict(methods)}. Wrong: {wrong}")
    assert len(decided) >= len(results) / 2
    assert len(wrong) <= len(decided) / 10

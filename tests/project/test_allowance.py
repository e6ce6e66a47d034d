import pytest

from stepwell.project.config import Agent, Limits, ProjectConfig
from stepwell.project.tenant_policy import TenantPolicy

BIG = {"name": "big", "base_url": "https://models.test", "secret": "KEY"}
FILES = {
    "dear": Agent(name="dear", model=BIG, tools=["*"], approve=["wire"], limits={"usd": 5}),
    "cheap": Agent(name="cheap", tools=["clock"], limits={"usd": 1}),
}
TOOLS = {"clock": {"adapter": "builtin"}, "sql": {"adapter": "builtin"}, "wire": {}}


def confined(agent, **settings):
    config = ProjectConfig(model="small", tenant_agents=settings)
    return TenantPolicy(config, FILES, TOOLS).confine(Agent(**{"name": "own", **agent}))


def test_by_default_it_has_what_the_files_give():
    model = {"name": "big", "parameters": {"temperature": 0}}
    agent = confined({"tools": ["clock", "sql", "wire"], "model": model})
    assert (agent.tools, agent.approve, agent.limits.usd) == (["clock", "wire"], ["wire"], 1)
    assert (agent.model.secret, agent.model.parameters) == ("KEY", {"temperature": 0})
    assert confined({"name": "dear"}).limits.usd == 5


def test_a_project_that_comes_to_offer_less_takes_it_away():
    asked = {"tools": ["wire", "registered/x"], "model": "big", "limits": {"usd": 1}}
    agent = confined(asked, tools=[], models=[], limits={"steps": 5, "usd": 0.5})
    assert (agent.tools, agent.model) == (["registered/x"], None)
    assert agent.limits == Limits(steps=5, usd=0.5)


@pytest.mark.parametrize(
    ("offered", "entry", "allowed"),
    [
        ("crm/*", "crm/get_*", True),
        ("crm/get_*", "crm/*", False),
        ("crm/?", "crm/*", False),
        ("crm/[!d]*", "crm/*", False),
        ("crm/*", "*/get", False),
    ],
)
def test_a_pattern_is_allowed_only_within_one_on_offer(offered, entry, allowed):
    assert bool(confined({"tools": [entry]}, tools=[offered]).tools) is allowed


def test_a_tenant_cannot_lift_the_default_dollar_limit_unless_the_project_does():
    def dollars(asked, **settings):
        config = ProjectConfig(model="small", tenant_agents=settings)
        allowance = TenantPolicy(config, {"plain": Agent(name="plain")}, TOOLS)
        agent = Agent(name="own", limits={"usd": asked})
        return allowance.confine(agent).limits.usd, bool(list(allowance.excesses(agent)))

    assert [dollars(it) for it in (None, "none", 9)] == [(None, False), (None, True), (5, True)]
    assert dollars("none", limits={"usd": "none"}) == ("none", False)
    assert dollars("none", limits={"usd": 20}) == (20, True)

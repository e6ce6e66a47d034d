"""Checks a schedule when it is saved, so that a mistake shows before its first firing."""

from collections.abc import Mapping
from datetime import UTC, datetime

from stepwell.errors import ProjectError, RequestError
from stepwell.project.config import Agent, ProjectConfig
from stepwell.project.sections.triggers import Schedule
from stepwell.runs.agent_match import described
from stepwell.runs.validation import check_agent, check_strategy
from stepwell.service.triggers.causes import reply_url
from stepwell.service.triggers.schedules import Stored
from stepwell.service.triggers.ticks import request_for
from stepwell.store.database import SHARED
from stepwell.text import Json

Strategies = Mapping[str, Json]  # Strategies' definitions, by name.


def check_schedule(
    name: str,
    schedule: Schedule,
    config: ProjectConfig,
    agents: Mapping[str, Agent],
    strategies: Strategies,
) -> None:
    now = datetime.now(UTC)
    request = request_for(Stored(SHARED, name, schedule, now), now, recent=[])
    reply_url(config, schedule.reply_to)
    check_agent(agents, request.agent)
    if not (request.agent or config.default_agent or len(agents) == 1 or described(agents)):
        raise RequestError(f"agent: name one of {', '.join(agents)}.", code="agent_required")
    check_strategy(strategies, request.strategy, agents)


def check_schedules(
    config: ProjectConfig, agents: Mapping[str, Agent], strategies: Strategies
) -> None:
    for name, schedule in config.schedules.items():
        try:
            check_schedule(name, schedule, config, agents, strategies)
        except RequestError as error:
            raise ProjectError(f"stepwell.yaml: schedules.{name}.{error.message}") from None

"""`Agent`, which defines one of Stepwell's own agents in Python instead of YAML."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Generic, Literal

from pydantic import BaseModel
from typing_extensions import TypeVar

from stepwell.errors import ProjectError

Output = TypeVar("Output", default=str)
Tool = str | Callable[..., Any]
Settings = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Agent(Generic[Output]):
    """An agent that is written in Python. It takes the keys of an agent's file as keywords.

    Name it in an agent's file, as `code: acme.support:agent`, or pass it to `Client` or `harness`
    in `agents`. Its settings are checked as a file's are, when the project loads.

    Attributes:
        name: Its name. An agent that a file names needs none, and takes the file's.
        tools: Functions, with or without `@tool`, and the names and patterns that a file may list.
        approve: The tools that need a person's approval, as functions, names, patterns or rules.
        agents: The agents that it may use as tools, as names or as `Agent` objects.
        handoffs: The agents that it may hand the conversation to, given likewise.
        output: A pydantic model that the answer must fit, in place of `output_schema`.

    Example:
        support = Agent(
            "support",
            instructions="You help with orders.",
            tools=[find_order, refund],
            approve=[refund],
            output=Resolution,
        )
    """

    name: str | None = None
    _: KW_ONLY
    description: str | None = None
    routable: bool | None = None
    instructions: str | None = None
    prompt: str | Settings | None = None
    model: str | Settings | None = None
    strategy: str | Settings | None = None
    tools: Sequence[Tool] | None = None
    agents: Sequence["str | Agent[Any]"] | None = None
    handoffs: Sequence["str | Agent[Any]"] | None = None
    tool_search: Settings | None = None
    skills: Sequence[str] | None = None
    knowledge: Sequence[str] | None = None
    resources: Sequence[str] | None = None
    guardrails: Sequence[str | Settings] | None = None
    approve: Sequence[Tool | Settings] | None = None
    approval_seconds: float | None = None
    unknown_outcome: Literal["model", "person"] | None = None
    output: type[Output] | None = None
    output_schema: Settings | None = None
    limits: Settings | None = None
    history: Settings | None = None
    memory: bool | Settings | None = None
    cache: float | Settings | None = None
    notify: str | Sequence[str | Settings] | None = None

    def __post_init__(self) -> None:
        if self.output is not None and self.output_model is None:
            raise ProjectError("output: should be a subclass of pydantic's BaseModel.")
        if self.output is not None and self.output_schema is not None:
            raise ProjectError("output: takes the place of output_schema. Keep one.")
        for key in ("tools", "approve", "agents", "handoffs"):
            if not isinstance(getattr(self, key), list | tuple | None):
                raise ProjectError(f"{key}: should be a list, such as [a, b].")

    @property
    def output_model(self) -> type[BaseModel] | None:
        output = self.output
        return output if isinstance(output, type) and issubclass(output, BaseModel) else None

    @property
    def team(self) -> list["Agent[Any]"]:
        """The agents in `agents` and `handoffs` that were given as objects."""
        members = [*(self.agents or ()), *(self.handoffs or ())]
        return [member for member in members if isinstance(member, Agent)]

    def required_name(self) -> str:
        if not self.name:
            raise ProjectError('This agent needs a name here. Write Agent("NAME", …).')
        return self.name

    def settings(self) -> dict[str, Any]:
        """Return the keys that were set, as a file would have them. Functions stay functions."""
        values = {it.name: getattr(self, it.name) for it in fields(self) if it.name != "output"}
        if self.output_model:
            values["output_schema"] = self.output_model.model_json_schema()
        for key in ("agents", "handoffs"):
            if values[key]:
                values[key] = [name_of(member) for member in values[key]]
        return {key: value for key, value in values.items() if value is not None}


def name_of(agent: str | Agent[Any]) -> str:
    return agent.required_name() if isinstance(agent, Agent) else agent

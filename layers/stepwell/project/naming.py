"""Types for a strategy's parameters that name an agent, a tool or another strategy.

Annotate a parameter with one of these, and a wrong name is refused before any run starts:

    AgentName       the name of an agent
    ToolName        the name of one of the running agent's own tools
    InnerStrategy   a strategy's name, or a mapping of `name` and that strategy's parameters

For example:

    @strategy
    async def second_opinion(run: Run, task: Task, expert: AgentName) -> Answer:
        ...

Each type adds the keyword `x-names` to the parameter's JSON Schema. `Known` checks the names from
that schema alone, so a function can check them without loading the strategy's code.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import Field, ValidationError, WithJsonSchema, create_model

from stepwell.errors import nearest
from stepwell.project.config import StrategyChoice
from stepwell.project.schemas import schema_problems
from stepwell.project.validation_errors import describe_errors
from stepwell.text import key_path

Schema = dict[str, Any]
Path = tuple[str | int, ...]

_MARK = "x-names"
_MAX_DEPTH = 32
_CHOICE = {
    "type": ["string", "object"],
    "properties": {"name": {"type": "string"}},
    "required": ["name"],
    _MARK: "strategy",
}


def marked(kind: str) -> Any:
    """Return a pydantic field that marks its value as naming a `kind` of thing."""
    return Field(json_schema_extra={_MARK: kind})


AgentName = Annotated[str, marked("agent")]
ToolName = Annotated[str, marked("tool")]  # It must be one of the agent's own tools.
# A name, or a name with parameters.
InnerStrategy = Annotated[StrategyChoice, WithJsonSchema(_CHOICE)]


@dataclass(frozen=True)
class Known:
    """The names that a strategy's parameters may use. A field that is None is not checked."""

    strategies: Mapping[str, Schema]  # The strategies' definitions, by name.
    agents: Collection[str] | None = None
    # The tool patterns of the agent that will run the strategy.
    tools: Collection[str] | None = None
    # For other kinds of mark, the type that a marked value must have.
    shapes: Mapping[str, Any] = field(default_factory=dict)

    def problems(self, choice: StrategyChoice, at: Path = ()) -> Iterator[str]:
        """Yield a message for each unknown name in the parameters of `choice`, at any depth.

        `choice` must name a known strategy. `at` is the key path that the messages start with.
        """
        schema = self.strategies[choice.name]["parameters"]
        for path, kind, value in _marked(schema, choice.parameters, schema.get("$defs", {}), at):
            if kind == "strategy":
                yield from self._of_inner(value, path)
            elif kind in self.shapes:
                yield from _misshapen(self.shapes[kind], value, path)
            elif isinstance(value, str) and (problem := self._unknown(kind, value[:200])):
                yield f"{key_path(path)}: {problem}"

    def _unknown(self, kind: str, name: str) -> str | None:
        agents, tools = self.agents, self.tools
        if kind == "agent" and agents is not None and name not in agents:
            return f"no agent is named {name!r}. {nearest(name, agents)}"
        if kind == "tool" and tools is not None and not any(fnmatchcase(name, it) for it in tools):
            return f"{name!r} is not among the agent's tools. {nearest(name, tools)}"
        return None

    def _of_inner(self, value: Any, path: Path) -> Iterator[str]:
        """Yield the problems of a strategy that is named in another strategy's parameters."""
        if schema_problems(_CHOICE, value):  # The value matches another member of a union.
            return
        name, place = value if isinstance(value, str) else value["name"], key_path(path)
        public = [it for it in self.strategies if not is_internal_strategy(it)]
        if name not in public:
            yield f"{place}: no strategy is named {name[:200]!r}. {nearest(name[:200], public)}"
            return
        choice = StrategyChoice.model_validate(value)
        if len(path) > _MAX_DEPTH:
            yield f"{place}: strategies are nested too deeply."
        elif wrong := schema_problems(self.strategies[name]["parameters"], choice.parameters):
            yield f"{place}: {'; '.join(wrong)}"
        else:
            yield from self.problems(choice, path)


def _misshapen(annotation: Any, value: Any, path: Path) -> Iterator[str]:
    """Yield the errors from validating `value` as the type `annotation`."""
    fields: dict[str, Any] = {(key := key_path(path)): (annotation, ...)}
    shape = create_model("Shape", **fields)
    try:
        shape.model_validate({key: value})
    except ValidationError as invalid:
        yield from describe_errors(shape, invalid)


def _marked(schema: Any, value: Any, defs: Schema, path: Path) -> Iterator[tuple[Path, str, Any]]:
    """Yield the path, the kind and the value of each part of `value` that the schema marks."""
    if not isinstance(schema, dict) or value is None:
        return
    if _MARK in schema:
        yield path, schema[_MARK], value
    forms = [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())]
    for form in (defs.get(schema.get("$ref", "").rpartition("/")[2]), *forms):
        yield from _marked(form, value, defs, path)
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _marked(schema.get("items"), item, defs, (*path, index))
    elif isinstance(value, dict):
        for key, item in value.items():
            part = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
            yield from _marked(part, item, defs, (*path, key))


def is_internal_strategy(name: str) -> bool:
    """Whether only Stepwell itself may start this strategy, such as `_summarise`."""
    return name.startswith("_")

"""Workflows as a project declares them: the nodes of a graph, and the steps of a chain.

A valid workflow has no cycle, and its templates compile and read only names that exist.
"""

from collections.abc import Collection, Mapping
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from stepwell.errors import RunError, nearest
from stepwell.memory.sessions import as_text
from stepwell.project.naming import AgentName, InnerStrategy, ToolName, marked
from stepwell.project.prompts import values
from stepwell.project.schemas import check_schema
from stepwell.project.sections.strict import Config
from stepwell.project.validation_errors import TemplateProblem

_GIVEN = ("input", "context", "user")
_OF_AN_ITEM = ("item", "index")
_TAKEN = (*_GIVEN, *_OF_AN_ITEM, "previous", "output", "self", "loop", "true", "false", "none")
_OPERATORS = ("and", "or", "not", "in", "is", "if", "else")


def _readable(name: str) -> str:
    if not (name.isascii() and name.isidentifier() and len(name) <= 40):
        raise ValueError("a name is up to 40 letters, digits and _, and starts with no digit")
    if name.lower() in (*_TAKEN, *_OPERATORS):
        raise ValueError(f"{name!r} means something else in a template. Choose another name")
    return name


def _compiles(template: Any) -> Any:
    try:
        values.names_in(template)
    except TemplateProblem as problem:
        raise ValueError(problem.within("the template")) from None
    return template


Name = Annotated[str, AfterValidator(_readable)]
Text = Annotated[str, Field(min_length=1), AfterValidator(_compiles)]
Expression = Annotated[str, AfterValidator(values.expression), AfterValidator(_compiles)]


class Work(Config):
    agent: AgentName | None = None  # By default, the workflow's own agent does the work.
    strategy: InnerStrategy | None = None
    output_schema: dict[str, Any] | None = None

    @field_validator("output_schema")
    @classmethod
    def _usable(cls, schema: dict[str, Any] | None) -> dict[str, Any] | None:
        if schema is not None:
            check_schema(schema)
        return schema


class Node(Work):
    input: Text | None = None
    tool: ToolName | None = None
    arguments: Annotated[dict[str, Any], AfterValidator(_compiles)] = Field(default={})
    value: Annotated[Any, AfterValidator(_compiles)] = None
    after: list[str] = Field(default=[])
    requires: Literal["all", "any", "none"] = "all"  # How many dependencies must be done.
    when: Expression | None = None
    for_each: Expression | None = None
    max_items: int = Field(default=20, ge=1, le=100)
    optional: bool = False  # The workflow goes on if this node fails.

    @model_validator(mode="after")
    def _of_one_kind(self) -> Self:
        asks = bool(self.agent or self.input or self.strategy or self.output_schema)
        if asks + bool(self.tool) + (self.value is not None) != 1:
            raise ValueError(
                "needs just one of: an agent or input (with strategy and output_schema), "
                "a tool, or a value"
            )
        if self.arguments and not self.tool:
            raise ValueError("arguments are for a tool. An agent takes an input")
        return self

    @cached_property
    def needs(self) -> list[str]:
        """The node's dependencies: the nodes in `after`, and those that its templates read."""
        work = values.names_in([self.input, self.arguments, self.value])
        work -= {*_OF_AN_ITEM} if self.for_each else set()
        read = work | values.names_in([self.when, self.for_each])
        return sorted({*self.after, *(read - {*_GIVEN})})


class Step(Work):
    input: Text
    name: Name | None = None
    gate: Expression | None = None  # A condition that the step's `output` must meet.
    judge: str | None = None  # A statement that the model must find true of the output.
    retries: int = Field(default=1, ge=0, le=5)
    draft: bool = False  # The output may stand as the answer if a limit is reached.


def last_nodes(nodes: Mapping[str, Node]) -> list[str]:
    """Return the nodes on which no other node depends."""
    return sorted(nodes.keys() - {name for node in nodes.values() for name in node.needs})


def answering_node(nodes: Mapping[str, Node]) -> str:
    """Return the node whose output is the workflow's: `answer`, or else the only last node."""
    if "answer" in nodes:
        return "answer"
    if len(last := last_nodes(nodes)) > 1:
        raise ValueError(f"{' and '.join(last)} each come last. Name one node `answer`, or add one")
    return last[0]


def fill(template: Any, variables: Mapping[str, Any]) -> Any:
    """Render a template, or each template within a list or a mapping."""
    try:
        return values.fill(template, variables)
    except TemplateProblem as problem:
        raise RunError(problem.within("Its template"), code="prompt_failed") from None


def fill_text(template: str, variables: Mapping[str, Any]) -> str:
    if (value := fill(template, variables)) is None or not as_text(value).strip():
        raise RunError("Its input is blank.", code="prompt_failed")
    return as_text(value)


def _sound_graph(nodes: dict[str, Node]) -> dict[str, Node]:
    for name, node in nodes.items():
        _all_known(f"{name} comes after", node.after, nodes)
        _all_known(f"{name} reads", node.needs, [*nodes, *_GIVEN])
    try:
        TopologicalSorter({name: node.needs for name, node in nodes.items()}).prepare()
    except CycleError as error:
        raise ValueError(f"there is a cycle: {' -> '.join(error.args[1])}") from None
    answering_node(nodes)
    return dict(sorted(nodes.items()))  # A mapping's order does not survive storage.


def _sound_chain(steps: list[Step]) -> list[Step]:
    known = [*_GIVEN, "previous"]
    for number, step in enumerate(steps, 1):
        who = f"step {step.name or number}"
        _all_known(f"{who} reads", values.names_in(step.input), known)
        _all_known(f"the gate of {who} reads", values.names_in(step.gate), [*known, "output"])
        if step.name in known:
            raise ValueError(f"two steps are named {step.name!r}. Rename one")
        known += filter(None, [step.name])
    return steps


def _all_known(who: str, names: Collection[str], known: Collection[str]) -> None:
    for name in sorted({*names} - {*known}):
        raise ValueError(f"{who} {name[:80]!r}, which is unknown. {nearest(name[:80], known)}")


Nodes = Annotated[
    dict[Name, Node],
    Field(min_length=1, max_length=50),
    marked("nodes"),
    AfterValidator(_sound_graph),
]
Steps = Annotated[list[Step], Field(max_length=20), marked("steps"), AfterValidator(_sound_chain)]

"""An evaluation case: an input for an agent, and at least one check of the resulting run."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from stepwell.project.schemas import check_schema
from stepwell.project.sections.strict import Config, Word

ANSWER_CHECKS = ("exact", "contains", "not_contains", "schema", "judge")
CHECKS = (*ANSWER_CHECKS, "tools", "not_tools")


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text.strip()


Text = Annotated[Word, AfterValidator(_filled)]
Name = Annotated[Text, Field(max_length=256)]
Texts = Annotated[list[Text], BeforeValidator(lambda it: it if isinstance(it, list) else [it])]


class Case(Config):
    name: Name
    file: str
    input: Text
    agent: Name | None = None
    user: Name | None = None
    context: dict[str, Any] = {}
    output_schema: dict[str, Any] | None = None
    # How to answer approval requests. If this is unset, the run stops at the first one.
    approve: bool | None = None
    notes: Any = None

    exact: Any = None
    contains: Texts = []
    not_contains: Texts = []
    shape: dict[str, Any] | None = Field(None, alias="schema")
    tools: Texts = []
    not_tools: Texts = []
    judge: Text | None = None

    @field_validator("shape", "output_schema")
    @classmethod
    def _usable(cls, schema: dict[str, Any] | None) -> dict[str, Any] | None:
        if schema is not None:
            check_schema(schema)
        return schema

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if not (self.checks_the_answer or self.tools or self.not_tools):
            raise ValueError(f"has no check. Add one of: {', '.join(CHECKS)}")
        return self

    @property
    def checks_the_answer(self) -> bool:
        others = (self.contains, self.not_contains, self.shape, self.judge)
        return self.exact is not None or any(others)

    @property
    def place(self) -> str:
        return f"{self.file}, {self.name}"


KEYS = [field.alias or name for name, field in Case.model_fields.items() if name != "file"]

"""What a caller may ask of a run, checked as far as it can be without the project's definitions."""

import hashlib
import json
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from stepwell.project.attachments import NewAttachments
from stepwell.project.config import StrategyChoice
from stepwell.project.schemas import check_schema
from stepwell.runs.bounds import check_bulk
from stepwell.runs.supplied import Supplied
from stepwell.text import check_identifiers, clean_json

Name = Annotated[str, Field(min_length=1, max_length=256)]


class RunRequest(Supplied):
    input: str = Field(description="What the user says.")
    agent: Name | None = None
    session: Name | None = Field(
        default=None, description="Any string. Runs that share it share history."
    )
    user: Name | None = None
    context: dict[str, Any] = Field(
        default={}, description="Passed to tools, and hidden from the model."
    )
    attachments: NewAttachments = Field(default=[], description="Files that come with the input.")
    output_schema: dict[str, Any] | None = None
    strategy: StrategyChoice | None = None
    prompts: dict[Name, int] = Field(
        default={},
        max_length=20,
        description="For an admin: the tenant's versions to use, by prompt id.",
    )
    model: Name | None = Field(
        default=None, description="For an admin: one that the project declares."
    )
    evaluation: bool = Field(
        default=False, description="For an admin: a test, which leaves no memory."
    )
    priority: int = Field(
        default=0, ge=-10, le=10, description="Higher starts first. Above 0: an admin."
    )
    background: bool = Field(
        default=False, description="It waits out limits, and yields to other runs."
    )
    if_busy: Literal["enqueue", "reject", "interrupt"] = "enqueue"

    @model_validator(mode="before")
    @classmethod
    def _clean(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        check_bulk(body)
        check_identifiers(body)
        return {key: value for key, value in clean_json(body).items() if value is not None}

    @field_validator("input")
    @classmethod
    def _not_blank(cls, text: str) -> str:
        if not text.strip():
            raise ValueError("must not be blank")
        return text

    @field_validator("output_schema")
    @classmethod
    def _is_schema(cls, schema: dict[str, Any]) -> dict[str, Any]:
        check_schema(schema)
        return schema

    def digest(self) -> str:
        """Leaves out defaults, so that it stays the same when fields are added."""
        fields = self.model_dump(include=set(RunRequest.model_fields), exclude_defaults=True)
        return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:32]

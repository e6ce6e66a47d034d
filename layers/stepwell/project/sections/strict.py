"""The base class of all settings, which refuses unknown keys."""

import json
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationInfo, field_validator


def _spell(value: Any) -> Any:
    """Accept an unquoted `8080` or `true` as text. A float is refused, as 3.10 would become 3.1."""
    return json.dumps(value) if isinstance(value, int) else value


Word = Annotated[str, BeforeValidator(_spell)]


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        """Give an empty key its default, and refuse a boolean where a number is expected."""
        field = cls.model_fields[info.field_name or ""]
        if value is None and not field.is_required():
            return field.get_default()
        if isinstance(value, bool) and field.annotation in (int, float, int | None, float | None):
            raise ValueError("should be a number")
        return value

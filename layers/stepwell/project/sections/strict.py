"""What every part of a project's files has in common. A key that is not known is a mistake."""

import json
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationInfo, field_validator


def _spell(value: Any) -> Any:
    """People write `8080` and `true` unquoted. A float is refused: 3.10 would become 3.1."""
    return json.dumps(value) if isinstance(value, int) else value


Word = Annotated[str, BeforeValidator(_spell)]


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        """A key with nothing after it has its default, and `true` is not the number 1."""
        field = cls.model_fields[info.field_name or ""]
        if value is None and not field.is_required():
            return field.get_default()
        if isinstance(value, bool) and field.annotation in (int, float, int | None, float | None):
            raise ValueError("should be a number")
        return value

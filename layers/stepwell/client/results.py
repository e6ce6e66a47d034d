"""The base class of the API's replies."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from stepwell.errors import StepwellError
from stepwell.text import Json


class Result(BaseModel):
    """A reply from the API. Fields that only a newer server knows are kept, not refused."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    @classmethod
    def of(cls, reply: Any) -> Self:
        """Validate a reply, and raise StepwellError if it does not have this shape."""
        try:
            return cls.model_validate(reply)
        except ValidationError as error:
            raise StepwellError(
                f"The reply is no {cls.__name__} ({first_validation_error(error)}). "
                "Check that this is Stepwell's URL.",
                code="unexpected_reply",
            ) from None

    def to_json(self) -> Json:
        """Return the reply as the API sent it."""
        return self.model_dump(mode="json", exclude_unset=True)

    def __getitem__(self, field: str) -> Any:
        """Return a field as the API sent it, even a field that this client does not declare."""
        return self.model_dump(mode="json", include={field})[field]


def first_validation_error(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")

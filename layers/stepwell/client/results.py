"""What the API sends back. A newer server's fields and values are kept, and never refused."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from stepwell.errors import StepwellError
from stepwell.text import Json


class Result(BaseModel):
    model_config = ConfigDict(extra="allow", defer_build=True)

    @classmethod
    def of(cls, reply: Any) -> Self:
        try:
            return cls.model_validate(reply)
        except ValidationError as error:
            raise StepwellError(
                f"The reply is no {cls.__name__} ({first_mistake(error)}). "
                "Check that this is Stepwell's URL.",
                code="unexpected_reply",
            ) from None

    def to_json(self) -> Json:
        """As the API sent it."""
        return self.model_dump(mode="json", exclude_unset=True)

    def __getitem__(self, field: str) -> Any:
        """A field as the API sent it, even one that is newer than this client."""
        return self.model_dump(mode="json", include={field})[field]


def first_mistake(error: ValidationError) -> str:
    mistake = error.errors()[0]
    return f"{'.'.join(map(str, mistake['loc']))}: {mistake['msg']}".removeprefix(": ")

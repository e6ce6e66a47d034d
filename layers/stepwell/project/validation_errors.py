"""Errors in what users write, worded with the file, the key and the nearest valid name."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from stepwell.errors import ProjectError, nearest
from stepwell.text import clean, key_path

Shape = TypeVar("Shape", bound=BaseModel)

_PLAIN_WORDS = {
    "missing": "is required",
    "string_type": "should be text. Put it in quotes",
    "list_type": "should be a list, such as [a, b]",
    "dict_type": "should be keys and their values",
    "model_type": "should be keys and their values",
}


class TemplateProblem(Exception):
    """An error in a prompt's template. The caller, which knows its source, words the message."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        self.problem, self.line = clean(problem), line

    def within(self, place: str) -> str:
        """Return the message, prefixed with the template's location and the line."""
        line = f", line {self.line}" if self.line else ""
        return f"{place}{line}: {self.problem}{'' if self.problem.endswith(('.', '?')) else '.'}"


def validated(shape: type[Shape], data: Any, file: str, under: Sequence[str] = ()) -> Shape:
    """Validate `data` as `shape`, or raise ProjectError naming `file` and the keys `under`."""
    try:
        return shape.model_validate(data)
    except ValidationError as invalid:
        lines = (f"{file}: {error}" for error in describe_errors(shape, invalid, under))
        raise ProjectError("\n".join(lines)) from None


def describe_errors(
    shape: type[BaseModel], invalid: ValidationError, under: Sequence[str] = ()
) -> Iterator[str]:
    """Yield each of pydantic's errors as a key path and a plain explanation."""
    for error in invalid.errors():
        yield f"{key_path([*under, *error['loc']])}: {_explain(shape, error)}"


def _explain(shape: type[BaseModel], error: ErrorDetails) -> str:
    """Explain one error. The value is never quoted, because it may be a secret."""
    if error["type"] == "extra_forbidden":
        *parents, key = error["loc"]
        return f"unknown key. {nearest(str(key), _shape_at(shape, parents).model_fields)}"
    message = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    words = _PLAIN_WORDS.get(error["type"], message).rstrip(".")
    return words if words.endswith("?") else f"{words}."


def _shape_at(shape: type[BaseModel], path: Sequence[str | int]) -> type[BaseModel]:
    keys = iter(path)
    for key in keys:
        if field := shape.model_fields.get(str(key)):
            shape = next(_shapes_in(field.annotation), shape)
            if getattr(field.annotation, "__origin__", None) is dict:
                next(keys)  # The user chose this key, so it names no field.
    return shape


def _shapes_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _shapes_in(argument)

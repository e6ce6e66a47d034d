"""Parses a model's arguments and checks them against the tool's schema.

Each problem is raised as a `ToolError`, so the model is told what to correct.
"""

import json
import math
from typing import Any

from stepwell.errors import ToolError
from stepwell.project.schemas import schema_problems
from stepwell.text import clean_json
from stepwell.tools.spec import ToolSpec


def parse_arguments(spec: ToolSpec, text: str) -> dict[str, Any]:
    """Parse the JSON text that a model wrote, and validate it against the tool's schema."""
    arguments = read_arguments(spec.name, text)
    validate_arguments(spec, arguments)
    return dict(arguments)


def read_arguments(tool: str, text: str) -> Any:
    try:
        arguments = clean_json(_DECODER.decode(text)) if text.strip() else None
    except (ValueError, RecursionError) as error:
        raise ToolError(f"The arguments for {tool} are not valid JSON: {error}.") from None
    return {} if arguments is None else arguments


def validate_arguments(spec: ToolSpec, arguments: Any) -> None:
    if not isinstance(arguments, dict):
        raise ToolError(f"The arguments for {spec.name} must be a JSON object.")
    try:
        problems = schema_problems(spec.parameters, arguments)
    except ValueError as error:
        raise ToolError(f"{spec.name} cannot be used. Its parameters: {error}") from None
    if problems:
        raise ToolError(f"Invalid arguments for {spec.name}: {'; '.join(problems)}.")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


# The decoder is not strict, because models put literal line breaks inside strings.
_DECODER = json.JSONDecoder(strict=False, parse_float=_finite, parse_constant=_finite)

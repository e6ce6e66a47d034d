"""Applies a stage's overrides to stepwell.yaml. Every stage is validated, whichever is chosen."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from stepwell.errors import ProjectError, nearest
from stepwell.project.config import ProjectConfig
from stepwell.project.sections.aws import Aws, Name
from stepwell.project.validation_errors import validated

DEFAULT_STAGE = "dev"
Document = dict[str, Any]
Check = Callable[[ProjectConfig], Iterable[str]]  # Each problem opens with its key.
Shape = TypeVar("Shape", bound=ProjectConfig)


class _Stage(ProjectConfig):
    aws: Aws = Aws()


class _File(_Stage):
    stages: dict[Name, Document | None] = {}


def read_stage(
    document: Document, file: str, stage: str | None, check: Check
) -> tuple[ProjectConfig, Aws]:
    """Return the settings of `stage`. If it is None, as on a laptop, nothing is overridden."""
    whole = _read(_File, document, file, check)
    common = {key: value for key, value in document.items() if key != "stages"}
    stages = {
        name: _read(_Stage, _overridden(common, overrides or {}), file, check, "stages", name)
        for name, overrides in whole.stages.items()
    }
    if stage is not None:
        _check_name(stage, stages, file)
    chosen = stages.get(stage or "", whole)
    stored = {key: getattr(chosen, key) for key in ProjectConfig.model_fields}
    return ProjectConfig.model_construct(**stored), chosen.aws


def _read(shape: type[Shape], data: Document, file: str, check: Check, *under: str) -> Shape:
    config = validated(shape, data, file, under)
    if problems := [f"{file}: {'.'.join([*under, problem])}" for problem in check(config)]:
        raise ProjectError("\n".join(problems))
    return config


def _check_name(stage: str, stages: dict[str, _Stage], file: str) -> None:
    """Refuse an unlisted stage if any are listed, so that a typo cannot deploy a new one."""
    if stages and stage not in (known := [*stages, DEFAULT_STAGE]):
        raise ProjectError(f"{file}: stages: no stage is named {stage!r}. {nearest(stage, known)}")
    try:
        TypeAdapter(Name).validate_python(stage)
    except ValidationError as invalid:
        reason = invalid.errors()[0]["msg"].removeprefix("Value error, ")
        raise ProjectError(f"The stage {stage!r} {reason}.") from None


def _overridden(common: Document, overrides: Document) -> Document:
    """Merge the overrides. A model is replaced whole, so it inherits no address or key."""
    replaced = dict.fromkeys(overrides.keys() & {"model", "embedding_model"})
    merged: Document = _merged(common | replaced, overrides)
    return merged


def _merged(under: Any, over: Any) -> Any:
    """Mappings merge, `null` removes a key, and anything else replaces."""
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    merged = under | {key: _merged(under.get(key), value) for key, value in over.items()}
    return {key: value for key, value in merged.items() if over.get(key, True) is not None}

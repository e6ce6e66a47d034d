"""Turns an OpenAPI document into tools. An unusable operation is left out with a warning."""

import asyncio
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from pydantic import ValidationError

from stepwell.errors import ProjectError, nearest
from stepwell.project.config import Api
from stepwell.project.yaml_files import read_json, read_yaml
from stepwell.text import Json
from stepwell.tools.invocation import Deployment, Warn
from stepwell.tools.rest.operation import SAFE_METHODS, Operation
from stepwell.tools.rest.reading import Reading
from stepwell.tools.rest.schemas import follow
from stepwell.tools.spec import ToolSpec

_METHODS = ("get", "head", "post", "put", "patch", "delete", "options")
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, StopIteration)


async def tools(deployment: Deployment) -> list[ToolSpec]:
    project = deployment.project
    specs: list[ToolSpec] = []
    for name, api in project.config.apis.items():
        specs += await asyncio.to_thread(api_tools, project.root, name, api, deployment.warn)
    return specs


def api_tools(root: Path, source: str, api: Api, warn: Warn) -> list[ToolSpec]:
    readings = dict(_readings(_document(root, api.openapi), api, warn))
    _check(source, api, [reading.operation for reading in readings.values()])
    return [_spec(f"{source}/{name}", api, reading) for name, reading in readings.items()]


def _document(root: Path, file: str) -> Json:
    document = (read_json if file.lower().endswith(".json") else read_yaml)(root, file)
    if "swagger" in document:
        raise ProjectError(
            f"{file}: is Swagger 2, and Stepwell reads OpenAPI 3.0 and 3.1. Convert it first, "
            "for example with swagger2openapi."
        )
    if not re.match(r"3(\.[01](\.|$)|$)", str(document.get("openapi")).strip()):
        raise ProjectError(f"{file}: should be an OpenAPI document, with `openapi: 3.0` or 3.1.")
    if not isinstance(document.get("paths"), dict):
        raise ProjectError(f"{file}: has no paths, so it has no operations.")
    return document


def _readings(document: Json, api: Api, warn: Warn) -> Iterator[tuple[str, Reading]]:
    names: set[str] = set()
    for path, method, item in _operations(document, api.openapi, warn):
        try:
            names.add(name := _name(item[method].get("operationId"), method, path, names))
            yield name, Reading(document, api, item, path, method)
        except _MALFORMED as error:
            warn(f"{api.openapi}: {method.upper()} {path} is left out: {_reason(error)}.")


def _operations(document: Json, file: str, warn: Warn) -> Iterator[tuple[str, str, Json]]:
    for path, node in document["paths"].items():
        if path.startswith("x-"):
            continue
        try:
            if not path.startswith("/"):  # Otherwise the path would become part of the host's name.
                raise ValueError("a path starts with /")
            item = follow(document, node)
            yield from ((path, method, item) for method in _METHODS if method in item)
        except _MALFORMED as error:
            warn(f"{file}: {path} is left out: {_reason(error)}.")


def _name(operation_id: object, method: str, path: str, taken: Collection[str]) -> str:
    own = re.sub(r"[^\w.-]+", "_", str(operation_id or "")).strip("_")
    derived = "_".join([method, *re.findall(r"[^\W_]+", path.replace("{", "by_"))])
    for name in (own, derived):
        if name and name not in taken:
            return name
    raise ValueError(f"another operation is named {derived}. Give it an operationId of its own")


def _reason(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"it lacks the key {error}"
    if isinstance(error, ValueError) and not isinstance(error, ValidationError):
        return str(error).rstrip(".")
    return "it does not have the form that OpenAPI describes"


def _check(source: str, api: Api, operations: list[Operation]) -> None:
    where = f"stepwell.yaml: apis.{source}"
    if not api.base_url and not all(it.server for it in operations):
        raise ProjectError(f"{where}.base_url: is required, as {api.openapi} has no whole URL.")
    bound = {name for it in operations for name in it.bind.arguments}
    # A misspelt name would leave the real argument for the model to choose.
    for name in api.bind.arguments.keys() - bound:
        known = {parameter.name for it in operations for parameter in it.parameters}
        raise ProjectError(
            f"{where}.bind.arguments: no operation takes {name!r}. {nearest(name, known)}"
        )


def _spec(name: str, api: Api, reading: Reading) -> ToolSpec:
    is_safe = reading.operation.method in SAFE_METHODS
    cache = api.cache if is_safe else None
    return ToolSpec(
        name=name,
        description=reading.description,
        parameters=reading.parameters,
        idempotent=is_safe,
        timeout=api.timeout,
        adapter="rest",
        settings=reading.operation.model_dump(exclude_defaults=True),
        cache=cache.seconds if cache else None,
        cache_shared=bool(cache and cache.shared),
    )

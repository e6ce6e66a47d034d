"""The `create_tool` and `read_tool` tools, with which an agent writes tools of its own.

A new tool must pass its test cases in the sandbox, and then a person must approve it. The version
that is stored is exactly the one that was tested and approved.
"""

import json
import math
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from stepwell.errors import ToolError
from stepwell.host import ToolRunner
from stepwell.project.schemas import schema_problems
from stepwell.store import definitions
from stepwell.store.database import Scope
from stepwell.text import Json
from stepwell.tools import created
from stepwell.tools.created import PREFIX, Case, Source
from stepwell.tools.invocation import Invocation, Resumption
from stepwell.tools.python import tool
from stepwell.tools.receipts import once
from stepwell.tools.sandbox import CodeFailed, call_function
from stepwell.tools.spec import Pause

MAX_CASES = 50
MAX_BYTES = 100_000
_MOST_FAILURES = 3
# Schemas are checked outside the sandbox, where these keywords could take unbounded time.
_UNBOUNDED = {"pattern", "patternProperties", "$ref", "$dynamicRef", "$recursiveRef"}


@tool(idempotent=True, timeout=300)
async def create_tool(
    name: Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,47}$")],
    description: Annotated[str, Field(min_length=1, max_length=1000)],
    parameters: dict[str, Any],
    code: str,
    cases: Annotated[list[Case], Field(min_length=1)],
    call: Invocation,
    replace_cases: bool = False,
) -> str | Pause:
    """Write a new tool, or a better version of one that was created before.

    Its cases are run, and if all pass, a person is asked to approve it. You can then call it.
    It runs in a sandbox with no network or files, on a subset of Python: no yield or del, no
    method decorators, no subclasses of built-in types, no packages, and only common modules such
    as collections, csv, datetime, decimal, itertools, json, math, re and statistics.

    Args:
        name: Such as count_words.
        description: What it does, for the agents that will use it.
        parameters: A JSON Schema of type object, without pattern or $ref.
        code: Defines a function with the tool's name, which takes the parameters by name and
            returns a JSON value.
        cases: Its tests. A new version must pass those of the last version too.
        replace_cases: Drop the last version's cases, because they no longer hold.
    """
    if call.resumed:
        _check_approved(call.resumed)
        return await once(call, partial(_store, call.run, call.resumed.state))
    draft = Source(
        name=name, description=description, parameters=parameters, code=code, cases=cases
    )
    return await _propose(call, draft, replace_cases)


@tool(idempotent=True)
async def read_tool(name: str, call: Invocation) -> Json:
    """Read the code, parameters and cases of a tool that was made with create_tool.

    Args:
        name: Such as count_words.
    """
    bare = name.removeprefix(PREFIX).removeprefix("created__")  # Models see the name in this form.
    return (await created.get(call.scope, bare)).model_dump(
        include={"version", *Source.model_fields}
    )


async def _propose(call: Invocation, draft: Source, replace_cases: bool) -> Pause:
    last = await created.find(call.scope, draft.name)
    # Cases are compared as JSON text, since True == 1 in Python.
    repeated = {case.model_dump_json() for case in draft.cases}
    earlier = [it for it in last.cases if it.model_dump_json() not in repeated] if last else []
    if not replace_cases:
        draft = draft.model_copy(update={"cases": [*earlier, *draft.cases]})
    try:
        results = await try_out(call.host, draft)
    except ToolError as error:
        kept = "\nThe last version's cases count too, unless you set replace_cases."
        raise ToolError(error.message + (kept if earlier and not replace_cases else "")) from None
    replaces = last and last.version
    details = draft.model_dump() | {
        "message": f"{'Replace' if last else 'Create'} the tool {PREFIX}{draft.name}?",
        "cases": results,
        "replaces": replaces,
        "dropped_cases": [case.model_dump() for case in earlier if replace_cases],
    }
    return Pause("new_tool", details, state={"source": draft.model_dump(), "replaces": replaces})


def _check_approved(verdict: Resumption) -> None:
    if verdict.status == "expired":
        raise ToolError("Nobody approved the tool in time, so it was not created.")
    if verdict.status == "denied":
        raise ToolError(f"A person refused the tool. {verdict.reason or ''}".strip())


async def _store(run: str, approved: Json, tx: Scope) -> str:
    source = Source.model_validate(approved["source"])
    await definitions.lock(tx)
    last = await created.find(tx, source.name)
    if (last and last.version) != approved["replaces"]:
        raise ToolError(
            f"{PREFIX}{source.name} changed while this version waited for approval, so this one "
            "was not stored. Start again from the tool as it is now."
        )
    stored = await created.store(tx, source, run=run)
    return f"{PREFIX}{stored.name} is stored as version {stored.version}. You can call it now."


async def try_out(host: ToolRunner, source: Source) -> list[Json]:
    """Run a tool's cases, and return each with its result. Raises `ToolError` if any fails."""
    _check_size(source)
    _check_parameters(source.parameters)
    results, failures = [], []
    for case in source.cases:
        result = await _result(host, source, case)
        results.append(case.model_dump(exclude_defaults=True) | result)
        if not _passes(case, result):
            failures.append(json.dumps(results[-1], ensure_ascii=False)[:4000])
        if len(failures) == _MOST_FAILURES:
            break
    if failures:
        raise ToolError("\n".join(["The tool was not created. These cases failed:", *failures]))
    return results


def _check_size(source: Source) -> None:
    if len(source.cases) > MAX_CASES or len(source.model_dump_json().encode()) > MAX_BYTES:
        raise ToolError(f"A tool has at most {MAX_CASES} cases, and {MAX_BYTES:,} bytes in all.")
    if all(case.error is not None for case in source.cases):
        raise ToolError("cases: at least one must expect a value rather than an error.")


def _check_parameters(schema: Json) -> None:
    if schema.get("type") != "object":
        raise ToolError('parameters: should be a JSON Schema with "type": "object".')
    if used := _UNBOUNDED.intersection(_keywords(schema)):
        raise ToolError(f"parameters: {min(used)} can't be used. Check that in the code instead.")


def _keywords(node: Any) -> Iterator[str]:
    if isinstance(node, list):
        for item in node:
            yield from _keywords(item)
    elif isinstance(node, dict):
        for key, value in node.items():
            yield key
            named = key == "properties" and isinstance(value, dict)
            yield from _keywords([*value.values()] if named else value)


async def _result(host: ToolRunner, source: Source, case: Case) -> Json:
    try:
        if problems := schema_problems(source.parameters, case.arguments):
            return {"raised": f"Invalid arguments: {'; '.join(problems)}."}
    except ValueError as error:
        raise ToolError(f"parameters: {error}") from None
    try:
        return {"returned": await call_function(host, source.code, source.name, case.arguments)}
    except CodeFailed as failure:
        expected = _passes(case, raised := {"raised": failure.summary})
        return raised if expected else raised | {"traceback": failure.message}


def _passes(case: Case, result: Json) -> bool:
    if case.error is not None:
        return "raised" in result and case.error in result["raised"]
    return "returned" in result and _same(case.expected, result["returned"])


def _same(one: Any, other: Any) -> bool:
    """Compare two values as JSON, where true is not 1. Floats may differ by a rounding error."""
    match one, other:
        case (bool(), _) | (_, bool()):
            return one is other
        case (float(), float() | int()) | (int(), float()) if max(abs(one), abs(other)) < 2**53:
            return math.isclose(one, other, rel_tol=1e-12, abs_tol=1e-15)
        case list(), list():
            return len(one) == len(other) and all(map(_same, one, other))
        case dict(), dict():
            return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    return bool(one == other)

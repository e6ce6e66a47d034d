"""Validates and stores a batch's items. An invalid item is stored as failed, with the reason."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from stepwell.access import contexts
from stepwell.errors import RequestError, nearest
from stepwell.host import SecretStore
from stepwell.project.sections.metadata import MAX_KEYS, Metadata
from stepwell.project.sections.triggers import check_relative
from stepwell.project.templates import names_in, render
from stepwell.store.database import Scope, as_json
from stepwell.text import Json

MAX_ITEMS = 1_000_000
MAX_NAME_BYTES = 900  # With a prefix and a suffix, a name must fit S3's 1,024-byte limit on keys.
FOR_A_FILE = "Process the attached file."

_OF_A_RUN = ("input", "attachments", "context")
_KEYS = (*_OF_A_RUN, "metadata", "name", "problem")
_METADATA = TypeAdapter(Metadata)
_INSERT = """
    WITH added AS (
        INSERT INTO batch_items (batch, n, name, fields, request, error, status)
        SELECT %(batch)s, %(after)s + n, name, fields, request, error,
            CASE WHEN request IS NULL THEN 'failed' ELSE 'pending' END
        FROM ROWS FROM (
            json_to_recordset(%(items)s) AS (name text, fields json, request json, error json)
        ) WITH ORDINALITY AS given (name, fields, request, error, n)
        RETURNING status
    )
    UPDATE batches SET
        total = total + (SELECT count(status) FROM added),
        failed = failed + (SELECT count(status) FROM added WHERE status = 'failed')
    WHERE id = %(batch)s
"""


@dataclass(frozen=True)
class Item:
    name: str
    request: Json | None = None
    error: Json | None = None
    fields: Json | None = None
    header_row: int | None = None  # The number of the header's row, for an item of a spreadsheet.

    @classmethod
    def bad(cls, name: str, problem: str, fields: Json | None = None) -> "Item":
        return cls(name, error={"code": "invalid_item", "message": problem}, fields=fields)


async def add(host: SecretStore, tx: Scope, batch: str, after: int, items: Sequence[Item]) -> None:
    """Append items to a batch, which must be locked and must hold `after` items so far."""
    if after + len(items) > MAX_ITEMS:
        raise RequestError(f"A batch takes {MAX_ITEMS:,} items. Split its source.")
    rows = [
        vars(item)
        | {"request": await _sealed(host, tx.name, item.request)}
        | {"fields": await _sealed(host, tx.name, item.fields)}
        for item in items
    ]
    await tx.rows(_INSERT, batch=batch, after=after, items=as_json(rows))


async def _sealed(host: SecretStore, tenant: str, fields: Json | None) -> Json | None:
    if not fields or not isinstance(fields.get("context"), dict):
        return fields
    return fields | {"context": await contexts.seal(host, tenant, fields["context"])}


def listed(batch: str, entries: Sequence[Any], template: str | None) -> Iterator[Item]:
    """Yield an item for each entry in a request's `items` list."""
    taken: set[str] = set()
    for number, entry in enumerate(entries, 1):
        fields = entry if isinstance(entry, dict) else {"input": entry}
        name = str(fields.get("name") or f"{batch}.{number}")
        if problem := _problem(fields, template, is_taken=name in taken):
            yield Item.bad(name, problem)
        else:
            yield item_of(name, fields, template)
        taken.add(name)


def of_row(name: str, fields: Json, template: str | None) -> Item:
    """Make an item from a table's row. It keeps the fields, for exports to show by the result."""
    return replace(item_of(name, fields, template), fields=fields)


def item_of(name: str, fields: Json, template: str | None) -> Item:
    request = {key: fields[key] for key in _OF_A_RUN if fields.get(key) not in (None, "")}
    if template:
        request = {key: value for key, value in request.items() if _is_for_the_run(key, value)}
    if _is_metadata(fields.get("metadata")):
        request["metadata"] = fields["metadata"]
    try:
        _check_name(name)
        if template:
            request["input"] = _filled(template, fields)
    except RequestError as error:
        return Item.bad(name, error.message)
    if "input" not in request and "attachments" not in request:
        return Item.bad(name, "It has no input.")
    return Item(name, {"input": FOR_A_FILE} | request)


def variable_for(title: str) -> str:
    """Return the template variable for a column's title, such as `order_id` for `Order ID`."""
    name = re.sub(r"[\W_]+", "_", title.lower()).strip("_")
    return f"_{name}" if name[:1].isdigit() else name


def _is_for_the_run(key: str, value: Any) -> bool:
    """Whether a templated item's field is also a field of its run request.

    The type decides: for example, a string named `context` is only a variable for the template.
    """
    if key == "attachments":
        return isinstance(value, list) and all(isinstance(it, dict) for it in value)
    return key == "context" and isinstance(value, dict)


def _is_metadata(value: Any) -> bool:
    """Whether a field named `metadata` suits a run. In a table's row, it may be any other data."""
    try:
        return bool(_METADATA.validate_python(value))
    except ValidationError:
        return False


def _filled(template: str, fields: Mapping[str, Any]) -> str:
    values = {variable_for(key): value for key, value in fields.items()}
    as_written = {
        it: values[key] for it in names_in(template) if (key := variable_for(it)) in values
    }
    return render("input", template, as_written | dict(fields))


def _check_name(name: str) -> None:
    if len(check_relative(name).encode()) > MAX_NAME_BYTES:
        raise RequestError(f"Its name is over {MAX_NAME_BYTES} bytes.")


def _problem(fields: Json, template: str | None, *, is_taken: bool) -> str | None:
    if fields.get("problem") and not (template and "problem" in names_in(template)):
        return str(fields["problem"])
    if is_taken:
        return "An earlier item has this name, so their results would share a file."
    if not template and fields.get("metadata") and not _is_metadata(fields["metadata"]):
        return f"metadata: should be up to {MAX_KEYS} short keys, each with a string."
    unknown = None if template else next((key for key in fields if key not in _KEYS), None)
    return None if unknown is None else f"{unknown}: unknown field. {nearest(unknown, _KEYS)}"

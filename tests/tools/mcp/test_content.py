import base64

import pytest
from mcp_types import CallToolResult

from stepwell.models.prompt.images import MAX_BYTES
from stepwell.tools.mcp.content import as_result
from stepwell.tools.results import preview
from tests.tools.servers.studio import PNG


def read(*blocks, **fields):
    content = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
    return as_result(CallToolResult.model_validate({"content": content, **fields}))


def image(data):
    return {"type": "image", "mimeType": "image/png", "data": base64.b64encode(data).decode()}


@pytest.mark.parametrize(
    ("text", "structured", "shown"),
    [
        ('{"a":1}', {"a": 1}, '{"a":1}'),
        ("Milk", {"result": "Milk"}, "Milk"),
        ("Found one.", {"id": "é"}, 'Found one.\n{"id": "é"}'),
    ],
)
def test_a_structured_result_is_shown_once(text, structured, shown):
    assert read(text, structuredContent=structured).content == shown


@pytest.mark.parametrize(
    "block", [image(b"<svg/>"), image(PNG + bytes(MAX_BYTES)), image(b"") | {"data": "é"}]
)
def test_an_image_that_providers_would_refuse_is_a_note(block):
    result = read(block)
    assert (result.content, result.images) == ("[image/png: not shown]", ())


def test_an_image_after_a_long_text_is_in_the_preview():
    result = read("x" * 50_000, image(PNG))
    assert result.images[0].mark in preview(result.content, "run", "0")

import base64

import pytest
from mcp_types import CallToolResult

from stepwell.models.prompt.images import MAX_BYTES, read_image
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


@pytest.mark.parametrize("data", [b"<svg/>", PNG + bytes(MAX_BYTES)], ids=["format", "size"])
def test_an_image_that_providers_would_refuse_is_a_file_that_is_not_shown(data):
    result = read(image(data))
    [file] = result.files
    assert file.data == data
    assert result.content == f'[File "{file.name}": image/png, {len(data):,} bytes]'


def test_content_that_is_not_base64_is_a_note():
    result = read(image(b"") | {"data": "é"})
    assert (result.content, result.files) == ("[The server sent an empty or unreadable image.]", ())


def test_audio_and_binary_resources_are_files():
    def blob(uri, kind, data):
        resource = {"uri": uri, "mimeType": kind, "blob": base64.b64encode(data).decode()}
        return {"type": "resource", "resource": resource}

    result = read(
        image(b"RIFF") | {"type": "audio", "mimeType": "audio/wav"},
        blob("file:///out/Q1%20report.pdf?v=2", "application/pdf", b"%PDF-"),
        blob("file:///latin.csv", "text/csv", b"caf\xe9"),
        blob("file:///plain.txt", "text/plain", "café".encode()),
    )
    sound, report, table = result.files
    assert (sound.name[-4:], sound.media_type, sound.data) == (".wav", "audio/wav", b"RIFF")
    assert (report.name, table.name, table.data) == ("Q1 report.pdf", "latin.csv", b"caf\xe9")
    assert result.content.endswith("\ncafé")


def test_an_image_after_a_long_text_is_in_the_preview():
    result = read("x" * 50_000, image(PNG))
    assert read_image(PNG).mark in preview(result.content, "run", "0")

"""REST operations that upload a session's files, through whole runs."""

import base64
import json
from email import message_from_bytes, policy

from stepwell.testing import Call, Say, harness
from tests.project.folders import write
from tests.tools.outside.test_apis import op, ref

DATA = b"II*\x00\xff\r\n"
FILE = {"type": "string", "format": "binary"}
FIELDS = {
    "scan": ref("File"),
    "more": {"anyOf": [{"type": "array", "items": {"contentMediaType": "image/*"}}]},
    "note": {"type": "string"},
}
OPENAPI = {
    "openapi": "3.1.0",
    "paths": {
        "/form": op(body={"allOf": [{"properties": FIELDS}]}, media="multipart/form-data"),
        "/bytes": op(body=FILE, media="application/octet-stream"),
        "/image": op(body={}, media="image/*"),
    },
    "components": {"schemas": {"File": FILE}},
}
PHOTO = {"name": "photo", "in": "formData", "type": "file", "required": True}
SWAGGER = {"swagger": "2.0", "paths": {"/old": op(PHOTO, method="post")}}


def parts(request):
    head = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
    return {
        it.get_param("name", header="content-disposition"): (
            it.get_filename(),
            it.get_content_type(),
            it.get_payload(decode=True),
        )
        for it in message_from_bytes(head + request.body, policy=policy.HTTP).iter_parts()
    }


async def test_operations_upload_the_files_that_the_model_names(tmp_path, web):
    apis = {it: {"openapi": f"{it}.json", "base_url": web.url} for it in ("new", "old")}
    files = {
        "new.json": json.dumps(OPENAPI),
        "old.json": json.dumps(SWAGGER),
        "stepwell.yaml": json.dumps({"apis": apis}),
        "agents/main.yaml": "model: openai/any\ntools: [new/*, old/*]",
    }
    calls = [
        Call("new__op", {"body": {"scan": "a.tiff", "more": ["./a.tiff"], "note": "a.tiff"}}),
        Call("new__post_bytes", {"body": "a.tiff"}),
        Call("new__post_image", {"body": "a.tiff"}),
        Call("old__op", {"body": {"photo": "a.tiff"}}),
        Call("new__post_bytes", {"body": "b.tiff"}),
    ]
    async with harness(write(tmp_path, files)) as app:
        app.model.script(Say(calls=calls), "done")
        await app.run(
            "go", attachments=[{"name": "a.tiff", "data": base64.b64encode(DATA).decode()}]
        )
        results = app.model.requests[-1].results
    assert len(web.requests) == 4, results
    assert "There is no file 'b.tiff'" in results[-1]
    sent, scan = {it.path: it for it in web.requests}, ("a.tiff", "image/tiff", DATA)
    note = (None, "text/plain", b"a.tiff")
    assert parts(sent["/form"]) == {"scan": scan, "more": scan, "note": note}
    assert parts(sent["/old"]) == {"photo": scan}
    for path, media_type in (("/bytes", "application/octet-stream"), ("/image", "image/tiff")):
        assert (sent[path].headers["content-type"], sent[path].body) == (media_type, DATA)

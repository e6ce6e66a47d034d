"""Swagger 2.0, OpenAPI 3.2, and the ways in which documents mark a field `readOnly`."""

import json

import pytest

from stepwell.errors import ToolError
from stepwell.project.schemas import schema_problems
from tests.tools.outside.test_apis import ANN, BIND, FORM, Shop, op, parameter, ref

TEXT = {"type": "string"}
MULTIPART = "multipart/form-data"


@pytest.fixture
def shop(tmp_path, web):
    return Shop(tmp_path, web.url)


def load(shop, document, **settings):
    (shop.root / "api.json").write_text(json.dumps(document))
    return shop.read(shop.root / "api.json", **settings)


def swagger(*parameters, path="/x", **top):
    return {"swagger": "2.0", "paths": {path: op(*parameters, method="post")}, **top}


def listed(place, form=None):
    return {"name": "v", "in": place, "type": "array", "items": TEXT, "collectionFormat": form}


@pytest.mark.parametrize(
    ("form", "sent"),
    [(None, "a,b"), ("ssv", "a%20b"), ("tsv", "a%09b"), ("pipes", "a%7Cb"), ("multi", "a&v=b")],
)
async def test_swagger_lists_in_a_query_and_in_a_form(shop, web, form, sent):
    load(shop, swagger(listed("query", form), listed("formData", form)))
    await shop.call("op", {"v": ["a", "b"], "body": {"v": ["a", "b"]}})
    assert (web.last.path, web.last.body.decode()) == (f"/x?v={sent}", f"v={sent}")
    assert web.last.headers["content-type"] == FORM


async def test_swagger_lists_in_a_path_a_header_and_a_multipart_form(shop, web):
    places = [listed(place, "pipes") for place in ("path", "header", "formData")]
    photo = {"name": "photo", "in": "formData", "type": "file"}
    load(shop, swagger(*places, photo, path="/x/{v}", consumes=[MULTIPART]))
    await shop.call("op", {"v": ["a", "b"], "v_header": ["c", "d"], "body": {"v": ["e", "f"]}})
    assert (web.last.path, web.last.headers["v"]) == ("/x/a%7Cb", "c|d")
    assert 'name="v"\r\n\r\ne|f\r\n' in web.last.body.decode()
    assert shop.tools["op"].reads_files


async def test_a_swagger_body_with_shared_parameters_and_bound_fields(shop, web):
    fields = {"id": {"readOnly": True}, "owner": TEXT, "note": {**TEXT, "x-nullable": True}}
    document = swagger(
        {"name": "lamp", "in": "body", "required": True, "schema": {"$ref": "#/definitions/Lamp"}},
        definitions={"Lamp": {"properties": fields, "required": list(fields)}},
        parameters={"Size": {"name": "size", "in": "query", "type": "integer", "maximum": 9}},
        consumes=["application/xml", "application/vnd.lamp+json"],
    )
    document["paths"]["/x"]["parameters"] = [{"$ref": "#/parameters/Size"}]
    load(shop, document, bind=BIND)
    await shop.call("op", {"size": 9, "body": {"note": None, "owner": "bob"}}, **ANN)
    assert (web.last.path, json.loads(web.last.body)) == (
        "/x?size=9",
        {"note": None, "owner": "ann"},
    )
    assert web.last.headers["content-type"] == "application/vnd.lamp+json"
    with pytest.raises(ToolError, match=r"size: 10 is greater.*'body' is a required"):
        await shop.call("op", {"size": 10}, **ANN)


@pytest.mark.parametrize(("base", "sent"), [(None, "/v2/x"), ("", "/v2/x"), ("/beta", "/beta/x")])
async def test_swaggers_base_path(shop, web, base, sent):
    document = swagger(host=f"127.0.0.1:{web.port}", basePath="/v2/", schemes=["http"])
    load(shop, document, base_url=None if base is None else web.url + base)
    await shop.call("op")
    assert web.last.path == sent


def test_swagger_prefers_https(shop):
    tools = load(shop, swagger(host="example.test", schemes=["http", "https"]), base_url=None)
    assert tools["op"].settings["server"] == "https://example.test"


async def test_a_security_definition_says_what_to_set_and_its_key_is_not_the_models(shop, web):
    document = swagger(
        {"name": "key", "in": "query", "type": "string", "required": True},
        securityDefinitions={"token": {"type": "apiKey", "in": "query", "name": "key"}},
        security=[{"token": []}],
    )
    load(shop, document)
    assert load(shop, document, base_url=web.url + "?key=${KEY}")["op"].parameters["required"] == []
    [warning] = shop.warnings
    assert warning.endswith("asks for 'token'. End base_url with ?key=${KEY}.")
    await shop.call("op", secrets={"KEY": "sesame"})
    assert web.last.path == "/x?key=sesame"


async def test_the_query_method_and_additional_operations(shop, web):
    body = {"content": {"application/json": {"$ref": "urn:shop#/components/mediaTypes/Filter"}}}
    more = {"TRACE": {}, "NOT ONE": {}, "COPY": {}}
    document = {
        "openapi": "3.2.0",
        "$self": "urn:shop",
        "paths": {"/x": {"query": {"requestBody": body}, "additionalOperations": more}},
        "components": {"mediaTypes": {"Filter": {"schema": {"required": ["colour"]}}}},
    }
    tools = load(shop, document)
    assert {name: it.idempotent for name, it in tools.items()} == {"query_x": True, "copy_x": False}
    assert len(shop.warnings) == 2
    await shop.call("query_x", {"body": {"colour": "red"}})
    await shop.call("copy_x")
    sent = [(it.method, it.body) for it in web.requests]
    assert sent == [("QUERY", b'{"colour": "red"}'), ("COPY", b"")]
    with pytest.raises(ToolError, match="'colour' is a required"):
        await shop.call("query_x", {"body": {}})


def querystring(media, **schema):
    return {"name": "q", "in": "querystring", "content": {media: {"schema": schema}}}


async def test_a_querystring_is_a_form_whose_bound_and_fixed_keys_hold(shop, web):
    whole = querystring(FORM, properties={"owner": TEXT, "q": {}})
    shop.load({"/x": op(whole)}, bind=BIND, base_url=f"{web.url}?key=1")
    assert "owner" not in json.dumps(shop.tools["op"].parameters)
    await shop.call("op", {"q": {"q": ["a&b", 2], "owner": "bob"}}, **ANN)
    await shop.call("op", **ANN)
    with pytest.raises(ToolError, match="cannot have the key 'KEY'"):
        await shop.call("op", {"q": {"KEY": 2}}, **ANN)
    sent = [it.path for it in web.requests]
    assert sent == ["/x?key=1&q=a%26b&q=2&owner=ann", "/x?key=1&owner=ann"]


async def test_a_querystring_of_json(shop, web):
    shop.load({"/x": op(querystring("application/json"))})
    await shop.call("op", {"q": {"a": "&"}})
    assert web.last.path == "/x?%7B%22a%22%3A%20%22%26%22%7D"


async def test_the_cookie_style_escapes_nothing_and_adds_no_cookie(shop, web):
    shop.load({"/x": op(parameter("c", "cookie", style="cookie"))})
    await shop.call("op", {"c": "a/b=="})
    assert web.last.headers["cookie"] == "c=a/b=="
    with pytest.raises(ToolError, match="is a cookie"):
        await shop.call("op", {"c": "a;admin=1"})


RECORD = {"properties": {"id": {**TEXT, "readOnly": True}}}
NEEDS = {"required": ["id", "colour"]}


@pytest.mark.parametrize(
    "lamp",
    [
        {"allOf": [ref("Record"), NEEDS]},
        {"allOf": [{"allOf": [ref("Record")]}], **NEEDS},
        {**ref("Record"), **NEEDS},
        {"allOf": [ref("Needs"), RECORD]},
        {"allOf": [ref("Record"), {"properties": {"id": TEXT}, **NEEDS}]},
        {"properties": {"id": {"allOf": [ref("Id")]}}, **NEEDS},
        {**RECORD, "oneOf": [ref("Needs"), {"required": ["id", "size"]}]},
        {"anyOf": [ref("Record"), RECORD], **NEEDS},
    ],
)
def test_an_inherited_read_only_field_is_neither_shown_nor_required(shop, lamp):
    schemas = {"Record": RECORD, "Needs": NEEDS, "Id": {"readOnly": True}, "Lamp": lamp}
    order = {"properties": {"lamp": ref("Lamp"), "other": ref("Needs")}}
    tools = shop.load({"/x": op(body=ref("Lamp")), "/y": op(body=order)}, schemas)
    direct, nested = (it.parameters for it in tools.values())
    assert '"id"' not in json.dumps(direct)
    assert schema_problems(direct, {"body": {"colour": "red"}}) == []
    assert schema_problems(direct, {"body": {}})
    body = {"lamp": {"colour": "red"}, "other": {"colour": "red"}}
    assert schema_problems(nested, {"body": body}) == ["body.other: 'id' is a required property"]


def test_an_operation_without_a_whole_url_costs_only_itself(shop):
    paths = {"/x": op(), "/y": op() | {"servers": [{"url": "/v1"}]}}
    document = {"openapi": "3.1.0", "servers": [{"url": shop.url}], "paths": paths}
    assert list(load(shop, document, base_url=None)) == ["op"]
    assert shop.warnings == [
        "api.json: GET /y is left out: its server has no whole URL. Set base_url."
    ]

import json
import threading

import pytest

from stepwell.errors import ProjectError, ToolError
from stepwell.host import ToolboxLost
from stepwell.project.config import Api
from stepwell.project.schemas import schema_problems
from stepwell.tools.rest.openapi import api_tools
from tests.outside import outside_data
from tests.tools.outside.calls import invoke

FORM = "application/x-www-form-urlencoded"


class Shop:
    """An API made of these paths, whose base_url is our own server."""

    def __init__(self, root, url):
        self.root, self.url, self.warnings = root, url, []

    def load(self, paths, schemas=None, **settings):
        document = {"openapi": "3.0.3", "paths": paths, "components": {"schemas": schemas}}
        (self.root / "api.json").write_text(json.dumps(document))
        return self.read(self.root / "api.json", **settings)

    def read(self, file, **settings):
        self.api = {"openapi": file.name, "base_url": self.url, **settings}
        specs = api_tools(file.parent, "shop", Api(**self.api), self.warnings.append)
        self.tools = {spec.name.removeprefix("shop/"): spec for spec in specs}
        return self.tools

    async def call(self, name, arguments=None, **more):
        return await invoke(self.tools[name], arguments or {}, {"apis": {"shop": self.api}}, **more)


@pytest.fixture
def shop(tmp_path, web):
    return Shop(tmp_path, web.url)


def op(*parameters, body=None, media="application/json", method="get"):
    node = {"operationId": "op", "parameters": list(parameters)}
    if body is None:
        return {method: node}
    return {"post": node | {"requestBody": {"content": {media: {"schema": body}}}}}


def parameter(name, place, **more):
    return {"name": name, "in": place, "schema": {}, **more}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


@pytest.mark.parametrize(
    ("place", "style", "explode", "value", "sent"),
    [
        ("path", "simple", False, "a/b?c#d é%", "/x/a%2Fb%3Fc%23d%20%C3%A9%25"),
        ("path", "simple", False, ["a,b", 2], "/x/a%2Cb,2"),
        ("path", "simple", True, {"r": 1, "g": 2}, "/x/r=1,g=2"),
        ("path", "label", True, [1, 2], "/x/.1.2"),
        ("path", "matrix", False, [1, 2], "/x/;v=1,2"),
        ("path", "matrix", True, {"r": 1, "g": 2}, "/x/;r=1;g=2"),
        ("query", "form", True, "a&admin=1", "/x?v=a%26admin%3D1"),
        ("query", "form", True, [True, 0], "/x?v=true&v=0"),
        ("query", "form", True, {"r": 1}, "/x?r=1"),
        ("query", "form", False, {"r": 1, "g": 2}, "/x?v=r,1,g,2"),
        ("query", "spaceDelimited", False, [1, 2], "/x?v=1%202"),
        ("query", "pipeDelimited", False, [1, 2], "/x?v=1%7C2"),
        ("query", "deepObject", True, {"r": {"g": 1}}, "/x?v%5Br%5D%5Bg%5D=1"),
        ("query", "form", True, None, "/x"),
    ],
)
async def test_styles(shop, web, place, style, explode, value, sent):
    path = "/x/{v}" if place == "path" else "/x"
    shop.load({path: op(parameter("v", place, style=style, explode=explode))})
    await shop.call("op", {"v": value})
    assert web.last.path == sent


@pytest.mark.parametrize("value", ["..", ".", "", "../admin", "a\\..\\b", "..;x", [], None])
async def test_an_argument_cannot_leave_its_place_in_the_path(shop, web, value):
    shop.load({"/x/{v}/y": op(parameter("v", "path"))})
    with pytest.raises(ToolError, match="cannot be empty, or have"):
        await shop.call("op", {"v": value})
    assert web.requests == []


async def test_headers_and_cookies_stay_data(shop, web):
    shop.load({"/x": op(parameter("X-Note", "header"), parameter("c", "cookie"))})
    await shop.call("op", {"X-Note": [1, 2], "c": "a; admin=1"})
    assert (web.last.headers["x-note"], web.last.headers["cookie"]) == ("1,2", "c=a%3B%20admin%3D1")
    with pytest.raises(ToolError, match="printable ASCII"):
        await shop.call("op", {"X-Note": "a\r\nX-Admin: 1"})


async def test_bodies_carry_the_idempotency_key(shop, web):
    body = {"a": "é&", "b": [1, 2]}
    assert not shop.load({"/x": op(body={"type": "object"})}, cache=60)["op"].idempotent
    assert shop.tools["op"].cache is None
    await shop.call("op", {"body": body})
    assert (json.loads(web.last.body), web.last.headers["idempotency-key"]) == (body, "key-1")
    shop.load({"/x": op(body={}, media=FORM)})
    await shop.call("op", {"body": body})
    assert (web.last.body, web.last.headers["content-type"]) == (b"a=%C3%A9%26&b=1&b=2", FORM)
    shop.load({"/x": op(body={}, media="multipart/form-data")})
    await shop.call("op", {"body": body})
    assert 'name="a"\r\n\r\né&\r\n' in web.last.body.decode()
    spec = shop.load({"/x": op()}, cache=60)["op"]
    assert (spec.idempotent, spec.cache) == (True, 60)


BIND = {"arguments": {"owner": "user"}, "headers": {"X-Region": "context.place.region"}}
ANN = {"user": "ann", "context": {"place": {"region": "eu"}}}


async def test_bound_parameters_are_hidden_and_cannot_be_replaced(shop, web):
    listed = parameter("owner", "query"), parameter("x-region", "header"), parameter("f", "query")
    assert list(shop.load({"/x": op(*listed)}, bind=BIND)["op"].parameters["properties"]) == ["f"]
    for arguments in ({"owner": "bob"}, {"f": {"owner": "bob"}}, {"f": {"Owner[]": "bob"}}):
        with pytest.raises(ToolError, match=r"(?i)owner"):
            await shop.call("op", arguments, **ANN)
    for missing, name in [({"user": None}, "user"), ({"context": {"place": 1}}, "context.place")]:
        with pytest.raises(ToolError, match=f"needs the run's {name}"):
            await shop.call("op", **ANN | missing)
    await shop.call("op", **ANN)
    assert [(it.path, it.headers["x-region"]) for it in web.requests] == [("/x?owner=ann", "eu")]


async def test_bound_fields_of_a_body_are_hidden_and_cannot_be_replaced(shop, web):
    schemas = {"Owned": {"properties": {"owner": {"type": "string"}}, "required": ["owner"]}}
    shop.load({"/x": op(body={"allOf": [ref("Owned")]})}, schemas, bind=BIND)
    assert "owner" not in json.dumps(shop.tools["op"].parameters)
    await shop.call("op", {"body": {"owner": "bob", "OWNER": "bob", "n": 1}}, **ANN)
    assert json.loads(web.last.body) == {"n": 1, "owner": "ann"}
    shop.load({"/x": op(body={"type": "array", "items": ref("Owned")})}, schemas, bind=BIND)
    await shop.call("op", {"body": [{"owner": "bob"}]}, **ANN)
    assert json.loads(web.last.body) == [{"owner": "ann"}]


async def test_a_bound_name_is_kept_out_of_a_body_that_does_not_declare_it(shop, web):
    paths = {"/x": op(body={"required": True}), "/y": op(parameter("owner", "query"))}
    shop.load(paths, bind=BIND)
    await shop.call("op", {"body": {"owner": "bob", "n": 1}}, **ANN)
    assert json.loads(web.last.body) == {"n": 1}


def test_a_binding_that_would_not_hold_is_a_mistake(shop):
    with pytest.raises(ProjectError, match=r"no operation takes 'owner'\. Did you mean 'ownerId'"):
        shop.load({"/x": op(parameter("ownerId", "query"))}, bind=BIND)
    with pytest.raises(ValueError, match="one caller's results to another"):
        shop.load({}, bind=BIND, cache={"seconds": 5, "shared": True})


def test_schemas_may_be_cyclic_and_in_openapis_own_dialect(shop):
    fields = {
        "id": {"type": "integer", "readOnly": True},
        "size": {"type": "number", "minimum": 0, "exclusiveMinimum": True, "nullable": True},
        "name": {"type": "string", "pattern": r"^\p{L}+$"},
        "parts": {"type": "array", "items": ref("Part")},
    }
    schemas = {"Part": {"properties": fields, "required": ["id", "size"]}}
    schema = shop.load({"/x": op(body=ref("Part"))}, schemas)["op"].parameters
    assert schema_problems(schema, {"body": {"size": None, "parts": [{"size": 1}]}}) == []
    [problem] = schema_problems(schema, {"body": {"size": 1, "parts": [{"size": 0}]}})
    assert problem.startswith("body.parts[0].size: 0 is less than or equal")


def test_a_bad_operation_costs_only_itself(shop):
    bad = {
        "/a": op(body=ref("Missing")),
        "/b": op(body={"$ref": "other.yaml#/X"}),
        "/c": op(body=ref("Loop")),
        "/d": op({"in": "query"}),
        "/e": op(body={"type": "nonsense"}),
        "/f": op(body={"type": "object"}, media="application/xml"),
        "/g": {"get": 7},
        "/h": None,
        "@i": op(),
    }
    tools = shop.load(
        {"/z": op(), "/y": op(), "/pets/{id}": {"get": {}}, **bad}, {"Loop": ref("Loop")}
    )
    assert list(tools) == ["op", "get_y", "get_pets_by_id"]
    assert all(f"{path} is left out" in it for path, it in zip(bad, shop.warnings, strict=True))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('swagger: "1.2"', "has `swagger: 1.2`, but should be"),
        ("openapi: 3.10.0", "has `openapi: 3.10.0`, but should be"),
        ("a: b", "should be an OpenAPI document"),
        ("openapi: 3.1.0", "has no paths"),
        ("openapi: 3.0\nservers: [{url: /v1}]\npaths: {/x: {get: {}}}", "base_url: is required"),
    ],
)
def test_a_document_that_cannot_be_used_says_why(shop, tmp_path, text, message):
    (tmp_path / "api.yaml").write_text(text)
    with pytest.raises(ProjectError, match=message):
        shop.read(tmp_path / "api.yaml", base_url=None)


async def test_a_secret_goes_to_its_api_and_not_to_the_model_or_a_redirect(shop, web):
    shop.load({"/x": op()}, headers={"X-Key": "${KEY}"})
    secrets = {"KEY": "open-sesame"}
    web.answer("/x", status=307, Location="/y")
    web.pages["/y"] = lambda seen: (401, {}, f"bad key {seen.headers['x-key']}".encode())
    result = await shop.call("op", secrets=secrets)
    assert (result.is_error, result.content) == (True, "HTTP 401 Unauthorized\nbad key [secret]")
    web.answer("/x", status=307, Location="http://example.test/")
    assert "Location: http://example.test/" in (await shop.call("op", secrets=secrets)).content
    assert len(web.requests) == 3
    with pytest.raises(ToolError, match="KEY is not set"):
        await shop.call("op")


async def test_requests_are_signed_if_the_api_has_auth(shop, web, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
    shop.load({"/x": op()}, auth={"type": "sigv4", "service": "execute-api", "region": "eu-west-1"})
    await shop.call("op")
    assert web.last.headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=made-up/")


async def test_a_request_that_may_have_arrived_is_lost_and_one_that_did_not_is_an_error(shop, web):
    done = threading.Event()
    pages = [(lambda _: None, 30), ((504, {}, b""), 30), (lambda _: done.wait(60) and None, 1)]
    for page, timeout in pages:
        shop.load({"/x": op(method="post")}, timeout=timeout)
        web.pages["/x"] = page
        with pytest.raises(ToolboxLost):
            await shop.call("op")
    done.set()
    web.dead = {"127.0.0.1"}
    shop.load({"/x": op(method="post")})
    with pytest.raises(ToolError, match="could not be reached"):
        await shop.call("op")


async def test_petstore(shop, web):
    assert len(shop.read(outside_data("openapi") / "petstore.yaml", headers={"api_key": "k"})) == 19
    assert shop.warnings == []
    await shop.call("findPetsByTags", {"tags": ["a", "b c"]})
    assert web.last.path == "/pet/findByTags?tags=a&tags=b%20c"
    pet = {"name": "Rex", "photoUrls": [], "category": {"id": 1}}
    await shop.call("addPet", {"body": pet})
    assert (web.last.method, json.loads(web.last.body)) == ("POST", pet)


async def test_spotify(shop, web):
    tools = shop.read(outside_data("openapi") / "spotify.json", headers={"Authorization": "k"})
    assert (len(tools), len(shop.warnings)) == (40, 0)
    await shop.call("search", {"q": "Miles Davis", "type": ["album", "track"], "limit": 5})
    assert web.last.path == "/search?q=Miles%20Davis&type=album,track&limit=5"
    with pytest.raises(ToolError, match="limit: 51 is greater"):
        await shop.call("search", {"q": "x", "type": ["album"], "limit": 51})

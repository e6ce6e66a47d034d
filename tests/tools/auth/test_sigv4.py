import hashlib
import hmac
import re

import httpx
import httpx2
import pytest

from stepwell.errors import StepwellError
from stepwell.project.sections.auth import Auth
from stepwell.tools.auth import authorization, sigv4

URL = "https://abc.execute-api.eu-west-1.amazonaws.com/prod"


@pytest.fixture(autouse=True)
def role(monkeypatch, tmp_path):
    for name in ("AWS_PROFILE", "AWS_DEFAULT_REGION", "AWS_CONTAINER_CREDENTIALS_FULL_URI"):
        monkeypatch.delenv(name, raising=False)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        monkeypatch.setenv(name, name.lower())
    sigv4._session.cache_clear()
    yield
    sigv4._session.cache_clear()


class Host:
    async def secret(self, name):
        return None


def signer(url=URL):
    return authorization(Auth(type="sigv4", service="execute-api"), "shop", url, Host(), None, None)


def signature(request, scope, names):
    """As AWS works it out from what arrives, with no help from botocore."""
    path, _, query = request.url.raw_path.decode().partition("?")
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    parts = [request.method, path.replace("%", "%25"), "&".join(sorted(query.split("&")))]
    canonical = "\n".join([*parts, headers, names, hashlib.sha256(request.content).hexdigest()])
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    text = "\n".join(["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, digest])
    key = b"AWS4aws_secret_access_key"
    for part in (*scope.split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


@pytest.mark.parametrize("library", [httpx, httpx2])
async def test_a_request_is_signed_as_it_is_sent(library):
    transport = library.MockTransport(lambda request: library.Response(200))
    async with library.AsyncClient(auth=await signer(), transport=transport) as http:
        reply = await http.post(f"{URL}/a b", params={"q": "é +/", "a": ""}, json={"n": 1})
    request = reply.request
    pattern = r"AWS4-HMAC-SHA256 Credential=aws_access_key_id/(.+), SignedHeaders=(.+), Sig\w+=(.+)"
    scope, names, given = re.fullmatch(pattern, request.headers["authorization"]).groups()
    assert scope.endswith("/eu-west-1/execute-api/aws4_request")
    assert {"host", "x-amz-security-token"} <= set(names.split(";"))
    assert request.url.query == b"q=%C3%A9%20%2B%2F&a="
    assert given == signature(request, scope, names)


async def test_a_missing_region_or_role_is_explained(monkeypatch):
    with pytest.raises(StepwellError, match=r"Set auth\.region"):
        await signer("https://shop.example")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    sigv4._session.cache_clear()
    with pytest.raises(StepwellError, match="'shop' can't be signed: Unable to locate credentials"):
        await signer()

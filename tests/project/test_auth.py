import pytest

from stepwell.errors import ProjectError
from stepwell.project.config import McpServer
from stepwell.project.validation_errors import validated

MACHINE = {"type": "client_credentials", "client_id": 123, "client_secret": "${SECRET}"}


def server(auth, **settings):
    settings = settings or {"url": "https://mail.example"}
    return validated(McpServer, {**settings, "auth": auth}, "stepwell.yaml")


def test_settings_are_taken_as_people_type_them():
    auth = server(MACHINE | {"issuer": "https://id.example", "scopes": "read write"}).auth
    assert (auth.client_id, auth.scopes) == ("123", ["read", "write"])
    assert server("authorization_code").auth.type == "authorization_code"


@pytest.mark.parametrize(
    ("auth", "message"),
    [
        ("oauth", "auth.type: should be 'sigv4', "),
        ("sigv4", "sigv4 needs service"),
        ({"type": "sigv4", "service": "lambda", "shared": True}, "sigv4 takes no shared"),
        (MACHINE, "client_id needs issuer or token_url"),
        (MACHINE | {"issuer": "id.example"}, "auth.issuer: should start with https://"),
        ({"type": "authorization_code", "scope": "read"}, "Did you mean 'scopes'"),
    ],
)
def test_a_mistake_is_named(auth, message):
    with pytest.raises(ProjectError, match=message):
        server(auth)


def test_a_command_takes_no_auth():
    with pytest.raises(ProjectError, match="auth needs a url"):
        server("authorization_code", command="mail")

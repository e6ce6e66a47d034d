"""Translates an `auth:` setting for the MCP SDK, which does discovery, registration and refresh."""

from mcp.client.oauth import (
    AuthorizationServerMetadata,
    Discovery,
    OAuthApp,
    OAuthSteps,
    OAuthStore,
    RegisteredClient,
    ServerSettings,
    StepContext,
    client_credentials,
)

from stepwell.project.sections.auth import Auth


def oauth_app(auth: Auth, url: str, store: OAuthStore) -> OAuthApp:
    return OAuthApp(
        "Stepwell",
        store=store,
        client_metadata_url=auth.client_metadata_url,
        server_settings={url: _settings(auth)},
        steps=_KnownEndpoints(auth) if auth.token_url else None,
    )


class _KnownEndpoints(OAuthSteps):
    """Uses the configured endpoints, for a provider that cannot be discovered."""

    def __init__(self, auth: Auth) -> None:
        self._server = AuthorizationServerMetadata(
            issuer=_issuer(auth),
            token_endpoint=auth.token_url or "",
            authorization_endpoint=auth.authorization_url,
            code_challenge_methods_supported=("S256",),
        )

    async def discover(self, ctx: StepContext, /) -> Discovery:
        resource = ctx.settings.resource or ctx.server_url
        return Discovery(authorization_server=self._server, resource=resource)


def _settings(auth: Auth) -> ServerSettings:
    # A provider outside MCP may refuse a resource indicator that nobody asked for.
    always: dict[str, str | None] = {"resource": None} if _is_plain(auth) else {}
    by_machine = auth.type == "client_credentials"
    return ServerSettings(
        client=_client(auth),
        issuer=auth.issuer,
        resource=auth.resource,
        grant=client_credentials if by_machine else None,
        scopes=(auth.scopes or []) if by_machine else auth.scopes,
        authorization_params=always if by_machine else {**always, **auth.parameters},
        token_params={**always, **auth.parameters} if by_machine else always,
    )


def _is_plain(auth: Auth) -> bool:
    return bool(auth.token_url and not auth.resource)


def _client(auth: Auth) -> RegisteredClient | None:
    if not auth.client_id:
        return None
    return RegisteredClient(
        issuer=_issuer(auth), client_id=auth.client_id, client_secret=auth.client_secret
    )


def _issuer(auth: Auth) -> str:
    return auth.issuer or auth.token_url or ""

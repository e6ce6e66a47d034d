"""OAuth for one user of one source. Each request reads its token from the vault, uncached."""

import hashlib
import json
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from functools import partial

from mcp.client.oauth import (
    AuthContext,
    AuthorizationRequiredError,
    Challenge,
    OAuthError,
    PreRegistrationRequiredError,
    StoreKey,
)

from stepwell.errors import LoginNeeded, ProjectError, StepwellError
from stepwell.project.sections.auth import Auth
from stepwell.text import clean
from stepwell.tools.auth import attempts
from stepwell.tools.auth.flow import Authorization, Flow, Request, Response
from stepwell.tools.auth.provider import oauth_app
from stepwell.tools.auth.vault import Vault

# Each issuer has its own callback, so that one cannot pose as another.
CALLBACK = "v1/oauth/callback/{issuer_hash}"
_ASK_AGAIN_SECONDS = 300


# These are OAuthErrors, so that the SDK fails one request and keeps the connection open.
class NotAuthorized(StepwellError, OAuthError):
    code = "not_authorized"


class _LoginNeeded(LoginNeeded, OAuthError):
    pass


class OAuth(Authorization):
    """OAuth for a REST API or a remote agent. `auth` must have its variables expanded."""

    def __init__(self, auth: Auth, url: str, vault: Vault) -> None:
        account = [vault.scope.name, vault.source, vault.user, str(vault.holder)]
        whose = json.dumps([*account, auth.model_dump()])
        super().__init__(url, hashlib.sha256(whose.encode()).hexdigest())
        self.auth, self.vault = auth, vault
        self._user_id = json.dumps(vault.user)
        context = AuthContext(server_url=url, user_id=self._user_id, account=vault.source)
        self._challenge_key = StoreKey(kind="challenge", context=context)
        try:
            with self.translated():
                self._app = oauth_app(auth, url, vault)
                self._tokens = self._app.auth(url, user_id=self._user_id, account=vault.source)
        except ValueError as error:
            raise ProjectError(f"{vault.source}: auth: {error}") from None

    def handles(self, response: Response) -> bool:
        return Challenge.from_response(response, self.url) is not None

    async def flow(self, request: Request) -> Flow:
        async with self._asking_for_login():
            token = await self._tokens.get_access_token()
            response = yield _bearing(request, token)
            if challenge := Challenge.from_response(response, self.url):
                token = await self._tokens.get_access_token(
                    rejected_token=token, challenge=challenge
                )
                yield _bearing(request, token)

    async def begin_login(self, challenge: Challenge | None = None) -> attempts.Login:
        id, callback = attempts.new_login_id(), await self._callback()
        with self.translated():
            request = await self._tokens.start_authorization(
                challenge or await self._kept_challenge(), session_id=id, redirect_uri=callback
            )
        await attempts.record(self.vault, id, request.state, self.auth, self.url)
        return attempts.Login(id=id, source=self.vault.source, status="pending", url=request.url)

    async def finish_login(self, id: str, issuer_hash: str, query: str) -> None:
        visited = (await self._callback()).replace("{issuer_hash}", issuer_hash)
        with self.translated():
            await self._app.finish_authorization(
                f"{visited}?{query}", user_id=self._user_id, session_id=id
            )
        await self._keep_challenge(None)

    async def log_out(self) -> bool:
        """Delete the stored tokens, and return whether the provider revoked them too."""
        revoked = False
        with suppress(OAuthError):  # The tokens are deleted even if revoking them fails.
            revoked = await self._tokens.delete_tokens()
        await self.vault.empty()
        return revoked

    @contextmanager
    def translated(self) -> Iterator[None]:
        try:
            yield
        except (NotAuthorized, LoginNeeded):
            raise
        except OAuthError as error:
            code = "access_denied" if error.reason == "access_denied" else None
            message = f"{self.vault.source!r} could not be authorized: {_why(error)}."
            raise NotAuthorized(clean(message), code=code) from None

    @asynccontextmanager
    async def _asking_for_login(self) -> AsyncIterator[None]:
        source = self.vault.source
        with self.translated():
            try:
                yield
            except AuthorizationRequiredError as error:
                if self.auth.type != "authorization_code":
                    raise
                if await self._was_just_withheld(error.challenge):
                    raise OAuthError("the last login did not grant the scopes it needs") from None
                if self.vault.user is not None:
                    raise _LoginNeeded(partial(self.begin_login, error.challenge)) from None
                if error.challenge:
                    await self._keep_challenge(error.challenge.model_dump_json())
                advice = f"{source!r} needs a login. Run `stepwell mcp login {source}`."
                raise NotAuthorized(advice, code="login_needed") from None

    async def _was_just_withheld(self, challenge: Challenge | None) -> bool:
        """Return whether a recent login requested the missing scopes and was not granted them.

        Asking the user again would then only loop.
        """
        if not (challenge and challenge.insufficient_scope):
            return False
        tokens = await self._tokens.get_tokens()
        if not tokens or time.time() - tokens.issued_at > _ASK_AGAIN_SECONDS:
            return False
        return set(challenge.scopes) <= set(tokens.requested_scopes)

    async def _keep_challenge(self, challenge: str | None) -> None:
        """Store a challenge that no user is present to answer.

        The next login asks for its scopes.
        """
        kept = await self.vault.get(self._challenge_key)
        if kept != challenge:
            await self.vault.compare_and_set(self._challenge_key, kept, challenge, None)

    async def _kept_challenge(self) -> Challenge | None:
        kept = await self.vault.get(self._challenge_key)
        return Challenge.model_validate_json(kept) if kept else None

    async def _callback(self) -> str:
        return f"{(await self.vault.host.api_url()).rstrip('/')}/{CALLBACK}"


class McpOAuth(OAuth):
    """OAuth for an MCP server, which may need no token, and otherwise says how to get one."""

    async def flow(self, request: Request) -> Flow:
        flow = self._tokens.async_auth_flow(request)
        async with aclosing(flow), self._asking_for_login():
            with suppress(StopAsyncIteration):
                attempt = await anext(flow)
                while True:
                    attempt = await flow.asend((yield attempt))


def _bearing(request: Request, token: str) -> Request:
    request.headers["authorization"] = f"Bearer {token}"
    return request


def _why(error: OAuthError) -> str:
    if isinstance(error, PreRegistrationRequiredError):
        return (
            f"register a client at {error.issuer} with the redirect URI {error.redirect_uri}, "
            "and set auth.issuer, auth.client_id and auth.client_secret"
        )
    # After its first sentence, a message of the SDK's names settings that a project doesn't have.
    return str(error).partition(". ")[0].rstrip(".")

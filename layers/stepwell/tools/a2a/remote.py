"""Sends JSON-RPC requests to one remote agent.

The address that the operator configured is trusted. Any other address that the agent's card names
passes the network guard and gets no credentials. `ToolError` means that a request was not accepted,
and `ToolboxLost` that it may have been.
"""

from dataclasses import dataclass
from typing import Self, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from stepwell.errors import ToolError
from stepwell.host import ToolboxLost
from stepwell.project.sections import attachments
from stepwell.project.sections.auth import Bind
from stepwell.project.sections.network import RemoteAgent
from stepwell.project.variables import after_host, expand, secrets_in
from stepwell.redaction import redact
from stepwell.text import Json
from stepwell.tools.a2a.wire import Card, Envelope, Failure, Interface, Sent, Task
from stepwell.tools.auth import authorization
from stepwell.tools.binding import bound_headers, header_value
from stepwell.tools.http.exchange import MAX_BYTES, Reply, connector, exchange, guarded
from stepwell.tools.invocation import Invocation

Shape = TypeVar("Shape", bound=BaseModel)

TASK_NOT_FOUND, UNSUPPORTED, _INTERNAL_ERROR = -32001, -32004, -32603
_MAX_ANSWER_BYTES = MAX_BYTES + attachments.MAX_BYTES * 4 // 3  # Text, and files in base64.
_WELL_KNOWN = "/.well-known/agent-card.json"


class Refused(ToolError):
    """The agent answered with a JSON-RPC error."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(f"The agent refused: {failure.message} ({failure.code})")
        self.failure = failure


@dataclass(frozen=True)
class Remote:
    call: Invocation
    agent: RemoteAgent
    home: httpx.URL
    headers: httpx.Headers
    secrets: list[str]

    @classmethod
    async def of(cls, call: Invocation, agent: RemoteAgent) -> Self:
        secret, headers = call.host.secret, httpx.Headers({"A2A-Version": "1.0"})
        for name, value in agent.headers.items():
            headers[name] = header_value(name, (await expand(value, secret)).strip())
        headers.update(bound_headers(agent.bind, call))
        used = await secrets_in([after_host(agent.address), *agent.headers.values()], secret)
        home = _url(await expand(agent.address, secret))
        return cls(call, agent, home, headers, list(used.values()))

    async def find(self) -> Interface | None:
        """Read from the agent's card where to call it.

        Returns None if the project sets `endpoint`.
        """
        if self.agent.endpoint:
            return None
        path = self.home.path
        path = path if path.endswith(".json") else path.rstrip("/") + _WELL_KNOWN
        try:
            reply = await self._exchange("GET", self.home.copy_with(path=path))
        except ToolboxLost as lost:
            raise ToolError(f"The agent's card could not be read: {lost}.") from None
        if not reply.head.is_success:
            raise ToolError(f"The agent's card could not be read: {reply.status}.")
        if not (card := _parsed(Card, reply)) or not card.json_rpc:
            raise ToolError("The agent has no card that offers A2A 1.0 over JSON-RPC.")
        return card.json_rpc

    async def send(self, at: Interface | None, message: Json) -> Sent:
        configuration = {"returnImmediately": True, "historyLength": 0}
        params = {"message": {"role": "ROLE_USER", **message}, "configuration": configuration}
        return await self._ask(at, "SendMessage", params, Sent)

    async def get(self, at: Interface | None, task: str) -> Task:
        return await self._ask(at, "GetTask", {"id": task, "historyLength": 0}, Task)

    async def cancel(self, at: Interface | None, task: str) -> Task:
        return await self._ask(at, "CancelTask", {"id": task}, Task)

    async def download(self, address: str, *, most: int) -> Reply:
        """Fetch up to `most` bytes of a file. Only the agent's own origin gets its credentials."""
        url = _url(address, whose="Its")
        if self._is_home(url):
            reply = await self._exchange("GET", url, most=most)
            if not reply.head.next_request:
                return _successful(reply)
            url = _url(str(reply.head.next_request.url), whose="Its")
        transport = guarded(self.call.revision.config.network.allow)
        request = httpx.Request("GET", url)
        reply = await exchange(request, transport, self.agent.timeout, roam=True, most=most)
        return _successful(reply)

    def redacted(self, text: str) -> str:
        return redact(text, self.secrets)

    async def _ask(
        self, at: Interface | None, method: str, params: Json, shape: type[Shape]
    ) -> Shape:
        params = params | ({"tenant": at.tenant} if at and at.tenant else {})
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        url = _url(at.url) if at else self.home
        reply = await self._exchange("POST", url, body, most=_MAX_ANSWER_BYTES)
        try:
            return shape.model_validate(_result(reply))
        except ValidationError:
            raise ToolboxLost("the agent's answer is not A2A 1.0") from None

    async def _exchange(
        self, method: str, url: httpx.URL, body: Json | None = None, *, most: int = MAX_BYTES
    ) -> Reply:
        call, agent = self.call, self.agent
        request = httpx.Request(method, url, headers=self.headers, json=body)
        if not self._is_home(url):
            self._check_detour(url)
            return await exchange(
                request, guarded(call.revision.config.network.allow), agent.timeout, most=most
            )
        source, home = call.spec.name.partition("/")[0], str(self.home)
        auth = await authorization(
            agent.auth, source, home, call.host, call.scope, call.user, run=call.run
        )
        reply = await exchange(request, connector(), agent.timeout, auth=auth, most=most)
        self.secrets.extend(filter(None, auth.credentials_in(reply.head.request) if auth else ()))
        return reply

    def _is_home(self, url: httpx.URL) -> bool:
        return (url.scheme, url.netloc) == (self.home.scheme, self.home.netloc)

    def _check_detour(self, url: httpx.URL) -> None:
        if self.agent.headers or self.agent.auth or self.agent.bind != Bind():
            raise ToolError(
                f"The agent's card leads to {url.scheme}://{url.netloc.decode()}, which is not "
                "given its credentials. To trust that address, make it the source's endpoint."
            )


def _url(text: str, *, whose: str = "The agent's") -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) < 2**16:
        raise ToolError(f"{whose} address is not a whole http:// or https:// URL.")
    return url


def _successful(reply: Reply) -> Reply:
    if not reply.head.is_success:
        raise ToolError(f"Its address answered {reply.status}.")
    return reply


def _result(reply: Reply) -> object:
    if reply.is_cut:
        raise ToolboxLost(f"the agent's answer is over {_MAX_ANSWER_BYTES:,} bytes")
    envelope = _parsed(Envelope, reply) or Envelope()
    if envelope.error and envelope.error.code == _INTERNAL_ERROR:
        raise ToolboxLost(f"the agent failed: {envelope.error.message}")
    if envelope.error:
        raise Refused(envelope.error)
    if reply.head.is_server_error and reply.head.status_code != 503:
        raise ToolboxLost(f"the agent answered {reply.status}")
    if not reply.head.is_success:
        raise ToolError(f"The agent answered {reply.status}.")
    return envelope.result


def _parsed(shape: type[Shape], reply: Reply) -> Shape | None:
    try:
        return shape.model_validate_json(reply.body)
    except ValidationError:
        return None

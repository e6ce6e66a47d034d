"""The two clients. They differ only in whether a call blocks or is awaited."""

from copy import copy
from dataclasses import replace
from typing import Any, Self, TypeVar, Unpack, overload

import httpx
from pydantic import BaseModel

from stepwell.client import background
from stepwell.client.connecting import TIMEOUT, Folder, connect
from stepwell.client.modes import Awaited, Blocking, Mode, Resource, one
from stepwell.client.resources.agents import Agents, Strategies
from stepwell.client.resources.attachments import Attachments
from stepwell.client.resources.audit import Audit
from stepwell.client.resources.batches import Batches
from stepwell.client.resources.chat import Chat
from stepwell.client.resources.created_tools import CreatedTools
from stepwell.client.resources.decisions import Decisions
from stepwell.client.resources.evals import Evals
from stepwell.client.resources.feedback import Feedback
from stepwell.client.resources.keys import Keys, Tokens
from stepwell.client.resources.knowledge import Knowledge
from stepwell.client.resources.limits import Limits
from stepwell.client.resources.logins import Logins
from stepwell.client.resources.memories import Memories
from stepwell.client.resources.prompts import Prompts
from stepwell.client.resources.registered_tools import RegisteredTools
from stepwell.client.resources.report import Reports
from stepwell.client.resources.runs import RunOptions, Runs
from stepwell.client.resources.schedules import Schedules
from stepwell.client.resources.sessions import Sessions
from stepwell.client.resources.tenants import Tenants
from stepwell.client.resources.tools import Tools
from stepwell.client.resources.usage import UsageTotals
from stepwell.client.resources.users import Users
from stepwell.client.resources.webhooks import Deliveries, Webhooks
from stepwell.client.resources.workspace import Workspace
from stepwell.client.wire import Wire
from stepwell.text import Json

Shape = TypeVar("Shape", bound=BaseModel)


class _Client(Resource[Mode]):
    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        project: Folder | None = None,
        tenant: str | None = None,
        timeout: float = TIMEOUT,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        """With no `url` or `project`, it is STEPWELL_URL, or else the current folder's project.

        A project is started in this process at the first call, unless it is running already.
        """
        self._use(Wire(connect(url, key, project, timeout, transport), tenant))

    def _use(self, wire: Wire) -> None:
        self._wire, mode = wire, self._mode
        self.agents: Agents[Mode] = Agents(wire, mode)
        self.attachments: Attachments[Mode] = Attachments(wire, mode)
        self.audit: Audit[Mode] = Audit(wire, mode)
        self.batches: Batches[Mode] = Batches(wire, mode)
        self.created_tools: CreatedTools[Mode] = CreatedTools(wire, mode)
        self.decisions: Decisions[Mode] = Decisions(wire, mode)
        self.deliveries: Deliveries[Mode] = Deliveries(wire, mode)
        self.evals: Evals[Mode] = Evals(wire, mode)
        self.feedback: Feedback[Mode] = Feedback(wire, mode)
        self.keys: Keys[Mode] = Keys(wire, mode)
        self.knowledge: Knowledge[Mode] = Knowledge(wire, mode)
        self.logins: Logins[Mode] = Logins(wire, mode)
        self.memories: Memories[Mode] = Memories(wire, mode)
        self.prompts: Prompts[Mode] = Prompts(wire, mode)
        self.registered_tools: RegisteredTools[Mode] = RegisteredTools(wire, mode)
        self.report: Reports[Mode] = Reports(wire, mode)
        self.runs: Runs[Mode] = Runs(wire, mode)
        self.schedules: Schedules[Mode] = Schedules(wire, mode)
        self.sessions: Sessions[Mode] = Sessions(wire, mode)
        self.strategies: Strategies[Mode] = Strategies(wire, mode)
        self.limits: Limits[Mode] = Limits(wire, mode)
        self.tenants: Tenants[Mode] = Tenants(wire, mode)
        self.tokens: Tokens[Mode] = Tokens(wire, mode)
        self.tools: Tools[Mode] = Tools(wire, mode)
        self.usage: UsageTotals[Mode] = UsageTotals(wire, mode)
        self.users: Users[Mode] = Users(wire, mode)
        self.webhooks: Webhooks[Mode] = Webhooks(wire, mode)
        self.workspace: Workspace[Mode] = Workspace(wire, mode)

    def for_tenant(self, tenant: str | None) -> Self:
        """For an owner's key. The two share a connection, so closing either closes both."""
        other = copy(self)
        other._use(replace(self._wire, tenant=tenant))
        return other

    def chat(
        self, agent: str | None = None, *, session: str | None = None, user: str | None = None
    ) -> Chat[Mode]:
        """A conversation: a new one, unless `session` names one to go on with."""
        return Chat(self._wire, self._mode, agent, session, user)

    @one
    async def request(self, /, method: str, path: str, **options: Any) -> Json:
        """Any route, as JSON. `options` are httpx's, and `repeatable=True` allows retries."""
        return await self._wire.request(method, path, **options)

    @one
    async def close(self) -> None:
        """Also stops the project, if this client started it."""
        await self._wire.http.aclose()

    async def _ask(self, input: str, shape: type[Shape] | None, options: RunOptions) -> Any:
        if shape:
            options["output_schema"] = shape
        run = await Runs(self._wire, Awaited).run(input, **options)
        return run.output_as(shape) if shape else run.text


class Client(_Client[Blocking]):
    """Its calls block. It may be shared by threads, and used where an event loop is running."""

    _mode = Blocking

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @overload
    def ask(self, input: str, **options: Unpack[RunOptions]) -> str: ...
    @overload
    def ask(self, input: str, shape: type[Shape], **options: Unpack[RunOptions]) -> Shape: ...
    def ask(
        self, input: str, shape: type[Shape] | None = None, **options: Unpack[RunOptions]
    ) -> Any:
        """One run's answer, as text or as this pydantic model. With no answer, it raises."""
        return background.finish(self._ask(input, shape, options))


class AsyncClient(_Client[Awaited]):
    """Its calls are awaited, all in one event loop."""

    _mode = Awaited

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @overload
    async def ask(self, input: str, **options: Unpack[RunOptions]) -> str: ...
    @overload
    async def ask(self, input: str, shape: type[Shape], **options: Unpack[RunOptions]) -> Shape: ...
    async def ask(
        self, input: str, shape: type[Shape] | None = None, **options: Unpack[RunOptions]
    ) -> Any:
        """One run's answer, as text or as this pydantic model. With no answer, it raises."""
        return await self._ask(input, shape, options)

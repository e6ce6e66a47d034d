"""Every tool call is validated, approved, and run at most once unless it is safe to repeat."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from stepwell.access import contexts
from stepwell.errors import RunError, ToolError
from stepwell.host import Host, ToolboxLost
from stepwell.interceptor import Interception, Interceptor
from stepwell.redaction import redact, redact_json
from stepwell.store.database import Scope
from stepwell.store.definitions import Revision
from stepwell.tools import kinds, toolbox
from stepwell.tools.arguments import parse_arguments, read_arguments
from stepwell.tools.cache import cached
from stepwell.tools.catalog import Catalog
from stepwell.tools.context import ToolContext
from stepwell.tools.gates import is_gated
from stepwell.tools.invocation import Complete, Invocation, Resumption
from stepwell.tools.results import READ_RESULT, read_result
from stepwell.tools.search.finder import Finder
from stepwell.tools.search.shown import SEARCH_TOOLS
from stepwell.tools.spec import CLIENT_TOOL, Outcome, Pause, Sleep, ToolResult, ToolSpec

MAX_ATTEMPTS = 3  # For an idempotent tool.


@dataclass(frozen=True)
class Claim:
    tenant: str
    user: str | None
    session: str
    run: str
    context: dict[str, Any]
    revision: int
    key: str
    claim: int
    attempts: int  # Counts this one. Under each earlier one, the tool may have run.
    agent: str
    tool: str
    arguments: str
    verdict: dict[str, Any] | None
    paused: dict[str, Any] | None  # Set once the tool itself has paused or slept.
    gated: bool = False  # By the `approve` of an agent that handed the work down.
    by_client: bool = False
    slept_at_claim: int = 0
    keyed_by: str | None = None  # For a retry: the run whose idempotency keys it keeps.

    @property
    def caller(self) -> ToolContext:
        call = f"{self.keyed_by or self.run}/{self.key}"
        return ToolContext(
            tenant=self.tenant,
            user=self.user,
            session=self.session,
            run=self.run,
            idempotency_key=hashlib.sha256(call.encode()).hexdigest()[:32],
            context=self.context,
        )

    @property
    def resumed(self) -> Resumption | None:
        if not self.paused or not self.verdict or self.verdict["kind"] == "unknown_outcome":
            return None
        words = {key: self.verdict.get(key) for key in ("answer", "reason")}
        return Resumption(self.verdict["status"], self.paused["state"], **words)


@dataclass(frozen=True)
class Question:
    kind: str
    arguments: dict[str, Any]
    seconds: float
    pause: Pause | None = None  # If it is the tool that asks.


@dataclass(frozen=True)
class Timer:
    arguments: dict[str, Any]
    seconds: float
    state: Any = None


Next = ToolResult | Question | Timer | None  # None means: try again under a new claim.


class Executor:
    def __init__(
        self,
        host: Host,
        catalog: Catalog,
        finder: Finder,
        scope: Scope,
        revision: Revision,
        claim: Claim,
        complete: Complete | None,
        interceptor: Interceptor,
    ) -> None:
        self._world = interceptor
        self._host = host
        self._catalog = catalog
        self._finder = finder
        self._scope = scope
        self._revision = revision
        self._claim = claim
        self._complete = complete
        self._agent = revision.agents[claim.agent]

    async def execute(self) -> Next:
        context = await contexts.unseal(self._host, self._claim.tenant, self._claim.context)
        self._claim = replace(self._claim, context=context)
        try:
            return self._leave_to_client() if self._claim.by_client else await self._execute()
        except ToolError as error:
            return ToolResult(
                redact(error.message, contexts.credentials_in(context)), is_error=True
            )

    async def _execute(self) -> Next:
        claim, verdict = self._claim, self._claim.verdict
        if verdict and verdict["status"] != "approved" and not claim.resumed:
            raise ToolError(_refusal(verdict))
        spec = await self._catalog.find(self._revision, claim.tool, claim.run)
        # A server's schema may have changed while the call waited, so these are checked again.
        text = json.dumps(verdict["arguments"]) if verdict else claim.arguments
        arguments = parse_arguments(spec, text)
        approval = Question("approval", arguments, self._agent.approval_seconds)
        if not verdict and await self._is_gated(spec):
            return approval
        if claim.attempts > _attempts_allowed(spec, claim):
            return self._lost(spec, arguments, "its worker stopped")
        # After the count: an earlier claim may have got another answer here, and run the tool.
        if not verdict and await self._needs_approval(spec, arguments):
            return approval
        try:
            contact = Interception("tool", claim.key, spec, claim)
            return await self._world.reach(contact, partial(self._run, spec, arguments))
        except ToolboxLost as reason:
            again = claim.attempts < _attempts_allowed(spec, claim)
            return None if again else self._lost(spec, arguments, str(reason))

    def _leave_to_client(self) -> Next:
        claim = self._claim
        if claim.verdict:
            return _client_result(claim.tool, claim.verdict)
        arguments = read_arguments(claim.tool, claim.arguments)
        return Question(CLIENT_TOOL, arguments, self._agent.approval_seconds)

    async def _needs_approval(self, spec: ToolSpec, arguments: dict[str, Any]) -> bool:
        claim = self._claim
        ask = partial(toolbox.needs_approval, self._host, spec, arguments, claim.caller)
        return await self._world.reach(Interception("approval", claim.key, spec, claim), ask)

    async def _is_gated(self, spec: ToolSpec) -> bool:
        if self._claim.gated or spec.approval == "always":
            return True
        return await is_gated(self._catalog, self._revision, self._agent.approve, spec)

    async def _run(self, spec: ToolSpec, arguments: dict[str, Any]) -> Next:
        claim = self._claim
        if spec is READ_RESULT:
            return await read_result(self._scope, claim.caller, **arguments)
        if spec is SEARCH_TOOLS:
            return await self._finder.search_tools(self._revision, self._agent, **arguments)
        call = Invocation(
            **claim.caller.payload(),
            host=self._host,
            scope=self._scope,
            revision=self._revision,
            agent=self._agent,
            spec=spec,
            arguments=arguments,
            key=claim.key,
            resumed=claim.resumed,
            complete=self._complete,
        )
        match outcome := await cached(call, _scrubbed):
            case Pause(kind):
                return Question(kind, arguments, self._agent.approval_seconds, outcome)
            case Sleep(seconds, state):
                return Timer(arguments, seconds, state)
            case ToolResult():
                return self._noting_edits(outcome, arguments)

    def _lost(self, spec: ToolSpec, arguments: dict[str, Any], why: str) -> Question:
        why = why.rstrip(".")
        if spec.idempotent:
            raise ToolError(f"{spec.name} gave no result in {MAX_ATTEMPTS} attempts: {why}.")
        if self._agent.unknown_outcome == "person":
            return Question("unknown_outcome", arguments, self._agent.approval_seconds)
        raise ToolError(
            f"The outcome of this call is unknown: {why}. It may or may not have taken effect, "
            "so it was not repeated. Check before you call it again, or tell the user."
        )

    def _noting_edits(self, result: ToolResult, used: dict[str, Any]) -> ToolResult:
        if not self._claim.verdict or used == read_arguments(
            self._claim.tool, self._claim.arguments
        ):
            return result
        note = f"[A person changed the arguments to {json.dumps(used, ensure_ascii=False)}]"
        return replace(result, content=f"{note}\n{result.content}")


async def _scrubbed(call: Invocation) -> Outcome:
    """Before the cache, which would keep a secret that a tool repeats."""
    credentials = list(contexts.credentials_in(call.context))
    match outcome := await kinds.invoke(call):
        case ToolResult(content):
            return replace(outcome, content=redact(content, credentials))
        case Pause("question", details):
            return replace(outcome, details=redact_json(details, credentials))
    return outcome


def _client_result(tool: str, verdict: dict[str, Any]) -> ToolResult:
    if verdict["status"] == "expired":  # Going on would spend and act with nobody listening.
        raise RunError(f"The client never sent the result of {tool}.", code="client_gone")
    answer = verdict.get("answer", "")
    text = answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
    if verdict["status"] == "approved":
        return ToolResult(text)
    return ToolResult(text or verdict.get("reason") or "The client refused.", is_error=True)


def _attempts_allowed(spec: ToolSpec, claim: Claim) -> int:
    has_woken = claim.verdict and claim.verdict["kind"] == "timer"
    return MAX_ATTEMPTS if spec.idempotent or has_woken else 1


def _refusal(verdict: dict[str, Any]) -> str:
    if verdict["kind"] == "unknown_outcome":
        what = "The outcome of this call is unknown, and it was not repeated."
    elif verdict["status"] == "expired":
        what = "This call was denied, because its approval expired. It was not made."
    else:
        what = "A person denied this call. It was not made."
    words = [f"{key.title()}: {verdict[key]}" for key in ("reason", "answer") if key in verdict]
    return " ".join([what, *words])

"""Checks, during a crash test's real run, that each agent's `code` can be replayed.

The trials answer look-ups from the recording, so they never reach that code. Instead the toolbox is
asked to watch it, and once it has its answer it is replayed from its start, with no tool run.
"""

from collections import defaultdict

from stepwell.host import Report, ToolboxRunner
from stepwell.text import Json
from stepwell_infra.crashtest.report import Finding

_ADVICE = "Keep state in the agent's deps, and do anything that acts or varies inside a tool."


class CodeAudit:
    def __init__(self, toolbox: ToolboxRunner) -> None:
        self._toolbox = toolbox
        self._first_requests: dict[str, Json] = {}
        self._waves: defaultdict[str, list[Json]] = defaultdict(list)
        self.findings: list[Finding] = []

    async def toolbox(self, request: Json, timeout: float, report: Report | None = None) -> Json:
        if request["action"] not in ("advance_code", "call_code"):
            return await self._toolbox.toolbox(request, timeout, report)
        reply = await self._toolbox.toolbox(request | {"audit": True}, timeout, report)
        for message in reply.get("findings", ()):
            self._find(message)
        # The inputs of a request that went through the bucket are gone, so it can't be replayed.
        if "wave" in reply and "journal_url" not in request:
            await self._follow(request, reply["wave"], timeout)
        return reply

    async def _follow(self, request: Json, wave: Json, timeout: float) -> None:
        first = self._first_requests.setdefault(request["instance"], request)
        waves = self._waves[request["instance"]]
        if "output" not in wave:
            waves.append(wave | {"inputs": request["inputs"], "requests": [*wave["requests"]]})
            return
        if self.findings:  # A replay would act again.
            return
        from_start = {"after": None, "input": first["input"], "waves": waves}
        again = await self._toolbox.toolbox(request | from_start, timeout)
        if "wave" not in again:
            problem: Json = again.get("failure") or again.get("error") or {"message": str(again)}
            self._find(problem["message"])
        elif again["wave"].get("output") != wave["output"]:
            self._find(f"{request['code']} gave another answer when it was replayed.")

    def _find(self, message: str) -> None:
        if all(finding.message != message for finding in self.findings):
            finding = Finding(code="code_not_replayable", message=message, advice=_ADVICE)
            self.findings.append(finding)

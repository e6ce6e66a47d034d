"""The state that the checks share. It tracks every run they start, so that all get cancelled."""

import asyncio
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx

from stepwell.client import AsyncClient, Run
from stepwell.errors import StepwellError, Unavailable
from stepwell.text import Json

USER = "stepwell-doctor"
PROMPT = "This is a health check. Call no tool. Reply with the word OK."
_CANCEL_SECONDS = 10


class Skipped(Exception):
    """The check cannot run. The message says why."""


class CheckContext:
    def __init__(
        self,
        url: str,
        key: str,
        root: Path,
        stage: str | None,
        queue_url: str | None,
        agent: str | None,
    ) -> None:
        self.root, self.stage, self.queue_url, self.agent = root, stage, queue_url, agent
        self.client = AsyncClient(url, key)
        self.http = httpx.AsyncClient(
            base_url=url,
            headers={"authorization": f"Bearer {key}"},
            timeout=httpx.Timeout(None, connect=10),
        )
        self.tenant = ""  # The API key's tenant, which is known once a run has started.
        self.started: list[str] = []
        # The deployed agents' models, which are known once the key is accepted.
        self.models: set[str] = set()

    def request(self, input: str = PROMPT, session: str | None = None) -> Json:
        body = {"input": input, "user": USER, "session": session or new_session()}
        return body | ({"agent": self.agent} if self.agent else {})

    async def start(self, request: Json) -> Run:
        run = await self.client.runs.start(**request)
        self.started.append(run.id)
        self.tenant = run.tenant
        return run

    async def items(self, path: str, **query: Any) -> list[Json]:
        response = await self.http.get(path, params=query)
        if not response.is_success:
            raise Unavailable(f"{path} answered {response.status_code}. Try again.")
        return list(response.json()["items"])

    async def cancel_runs(self) -> None:
        runs, self.started = self.started, []
        with suppress(TimeoutError, StepwellError):
            async with asyncio.timeout(_CANCEL_SECONDS):
                for run in reversed(runs):
                    await self.client.runs.cancel(run)


def new_session() -> str:
    return f"doctor-{uuid.uuid4().hex}"

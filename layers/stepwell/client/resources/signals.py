"""Sends the signals that runs wait for."""

from datetime import datetime
from typing import Any, Literal

from pydantic_core import to_jsonable_python

from stepwell.client.modes import Mode, Resource, one
from stepwell.client.results import Result


class SignalReceipt(Result):
    id: str
    key: str
    status: Literal["delivered", "kept", "duplicate"] | str
    runs: list[str]
    expires_at: datetime


class Signals(Resource[Mode]):
    @one
    async def send(
        self, key: str, *, result: Any = None, error: str | None = None, user: str | None = None
    ) -> SignalReceipt:
        """Give a result or an error to the runs that wait for `key`, now or within a day.

        Repeating a signal changes nothing. Raises Conflict if the key has had a different one.
        Erasing `user` erases the signal, even if no run of theirs has waited for it.
        """
        body = {"key": key, "result": to_jsonable_python(result), "error": error, "user": user}
        return await self._wire.call(SignalReceipt, "POST /v1/signals", json=body, repeatable=True)

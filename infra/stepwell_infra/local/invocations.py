"""The route, on the local host only, through which an owner sends an event to any function."""

import logging
from contextvars import ContextVar
from importlib import import_module
from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel

from stepwell.errors import NotFound, RequestError, StepwellError, nearest
from stepwell.text import Json
from stepwell_functions.api.auth import KeyedRoute
from stepwell_functions.runtime import logger
from stepwell_infra.local.host import LocalHost

FUNCTIONS = ("trigger", "upkeep", "route", "step", "tool", "migrate")

_report: ContextVar[Json] = ContextVar("report")


class Invocation(BaseModel):
    function: str
    event: Json


def invocations(host: LocalHost) -> APIRouter:
    router = APIRouter(route_class=KeyedRoute, include_in_schema=False)

    @router.post("/v1/local/invoke")
    async def invoke(request: Request, body: Invocation) -> Any:
        """Gives the handler's `reply`, the `runs` that it led to, and `notes` on the rest."""
        request.state.caller.require("owner")
        if (name := body.function) not in FUNCTIONS:
            raise NotFound(f"No function {name!r} takes events here. {nearest(name, FUNCTIONS)}")
        report: Json = {"runs": [], "notes": []}
        _report.set(report)
        logging.getLogger("stepwell").addHandler(listener := _Listener(report))
        try:
            return report | {"reply": await _reply(host, name, body.event)}
        finally:
            logging.getLogger("stepwell").removeHandler(listener)

    return router


async def _reply(host: LocalHost, name: str, event: Json) -> Json:
    if "RequestType" in event:
        raise RequestError("This is CloudFormation's event, which only a deploy can answer.")
    try:
        return await host.executions.invoke(
            import_module(f"stepwell_functions.{name}").handle, event
        )
    except StepwellError as error:
        raise RequestError(error.message, code=error.code) from error
    except KeyError as error:
        raise RequestError(f"This is no event for {name}: it lacks {error}.") from error
    except Exception as error:
        logger.exception("The function failed")
        raise RequestError(f"{name} failed: {type(error).__name__}: {error}") from error


class _Listener(logging.Handler):
    """Collects runs and notes from the log, since a handler's reply to SQS cannot hold them."""

    def __init__(self, report: Json) -> None:
        super().__init__()
        self._report = report

    def emit(self, record: logging.LogRecord) -> None:
        if _report.get(None) is not self._report:
            return
        fields = vars(record)
        if "reason" in fields:
            self._report["notes"].append(f"Message {fields['message_id']}: {fields['reason']}")
        elif record.name.startswith("stepwell.service.triggers."):
            if "run" in fields and fields["run"] not in self._report["runs"]:
                self._report["runs"].append(fields["run"])
            if record.msg != "Run started":
                self._report["notes"].append(f"{record.msg}.")

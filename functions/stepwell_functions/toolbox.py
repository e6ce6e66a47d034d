"""The `toolbox` function, which runs Python tools and stdio MCP servers, one request at a time.

The function has no database. On Lambda, the project's code always runs in a process that has had
the current secrets in its environment since before that code was imported. That is the handler's
own process until a secret changes, and a new child process after each change. Importing the
project's modules again would not do, because libraries keep both copies of variables and registries
that refuse a second definition.
"""

import os
import sys
from functools import cache

from stepwell.errors import StepwellError
from stepwell.text import Json
from stepwell_functions import resume_garbage_collection, toolbox_placeholders
from stepwell_functions.aws.overflow import prepare_toolbox
from stepwell_functions.aws.secrets import exportable_secrets
from stepwell_functions.toolbox_actions import answer, logger
from stepwell_functions.toolbox_child import Child

# A deploy sends these requests. They import the project's code, but call none of it.
_DESCRIBING = ("list", "resolve", "describe_code", "find_guardrails")


def handler(event: Json, context: object) -> Json:
    resume_garbage_collection()
    unready = prepare_toolbox()
    if unready:
        return unready
    # A request for an MCP server carries the server's variables.
    if "STEPWELL_SECRETS" not in os.environ or "server" in event:
        return answer(event)
    return _worker().answer(event)


class _Worker:
    """Sends each request to a process that has the current secrets."""

    def __init__(self) -> None:
        # These are copied before the project's code can change them.
        self._environment, self._path = dict(os.environ), list(sys.path)
        self._secrets: dict[str, str] | None = None
        self._is_outdated = False  # Whether this process has secrets that have since changed.
        self._child: Child | None = None

    def answer(self, event: Json) -> Json:
        try:
            self._refresh_secrets()
        except StepwellError as error:
            logger.warning(error.message, action=event["action"])
            if self._secrets is None:  # A warm worker carries on with the values that it has.
                return {"load_failure": f"The toolbox could not read its secrets. {error.message}"}
        reply = self._current_child().ask(event) if self._is_outdated else answer(event)
        unset = toolbox_placeholders.unset_names(self._environment | (self._secrets or {}))
        if event["action"] in _DESCRIBING:
            return self._describe_with_placeholders(event, reply, unset=unset)
        return toolbox_placeholders.with_advice(reply, unset=unset)

    def _refresh_secrets(self) -> None:
        """As with .env, a variable that the function already has wins over a secret."""
        secrets = {
            name: value
            for name, value in exportable_secrets().items()
            if name not in self._environment
        }
        if self._secrets is None:
            os.environ.update(secrets)
        elif secrets != self._secrets:
            # Frameworks' runs that are suspended in the old process replay from their journals.
            self._is_outdated = True
            if self._child:
                self._child.close()
        self._secrets = secrets

    def _current_child(self) -> Child:
        if not (self._child and self._child.is_running()):
            self._child = self._new_child()
        return self._child

    def _new_child(self, placeholders: list[str] | None = None) -> Child:
        return Child(
            environment=self._environment,
            path=self._path,
            secrets=self._secrets or {},
            placeholders=placeholders,
        )

    def _describe_with_placeholders(self, event: Json, reply: Json, *, unset: list[str]) -> Json:
        """Try a failed request again, each time in a process that serves nothing else.

        A placeholder can change what a module defines. So the first attempt has them only for what
        the project reads with `os.environ[NAME]`, and the second for the names from .env too.
        """
        if any("KeyError" in it for it in toolbox_placeholders.errors_in(reply)):
            reply = self._ask_once(event, placeholders=[])
        if unset and toolbox_placeholders.errors_in(reply):
            reply = self._ask_once(event, placeholders=unset)
        return reply

    def _ask_once(self, event: Json, *, placeholders: list[str]) -> Json:
        child = self._new_child(placeholders)
        try:
            return child.ask(event)
        finally:
            child.close()


@cache
def _worker() -> _Worker:
    return _Worker()

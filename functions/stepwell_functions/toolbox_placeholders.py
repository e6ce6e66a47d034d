"""Stands in for secrets that are not set yet, so that a deploy can import the project's modules.

A stack has no secrets until its first deploy has ended. Placeholders exist only in a process that
describes the project and then ends, and a description that holds one is refused.
"""

import json
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from stepwell.errors import ProjectError
from stepwell.text import Json
from stepwell_functions.aws.secrets import is_exportable

_ADDRESSES = ("URL", "URI", "ENDPOINT", "DSN")
# A placeholder is a number, so that `int` accepts it, and one that no description has by chance.
_FIRST_NUMBER = 1_908_273_000


class Placeholders:
    """Sets placeholders in this process, for good.

    It sets `names` at once, and any other when the project's own code reads `os.environ[NAME]`.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._numbers: dict[str, str] = {}
        for name in names:
            self._supply(name)
        root = f"{Path(os.environ.get('STEPWELL_PROJECT', '.')).resolve()}{os.sep}"
        supply = self._supply

        class Environment(os._Environ):  # type: ignore[type-arg]
            def __getitem__(self, name: str) -> str:
                # `get` and `in` arrive here from the standard library, so they find nothing.
                is_projects = sys._getframe(1).f_code.co_filename.startswith(root)
                if is_projects and name not in self and is_exportable(name):
                    supply(name)
                return str(super().__getitem__(name))

        os.environ.__class__ = Environment

    def checked(self, reply: Json) -> Json:
        """Return the reply with the names that were supplied, or an error if it is of no use."""
        names = sorted(self._numbers)
        if not names:
            return reply
        if errors_in(reply):
            return _with_note(
                reply,
                f"Placeholders stood in for {', '.join(names)}. If the import needs a real value, "
                "run `stepwell secrets set NAME`. Before the stack exists, put a plain setting in "
                "aws.environment, and read a secret in a @startup function.",
            )
        text = json.dumps(reply)
        kept = [name for name in names if self._numbers[name] in text]
        if kept:
            message = (
                f"The definition of a tool or an agent holds the value of {', '.join(kept)}, which "
                "is not set. Definitions are stored, so it is no secret: put it in aws.environment."
            )
            return {"error": {"code": ProjectError.code, "message": message}}
        return reply | {"unset_secrets": names}

    def _supply(self, name: str) -> None:
        number = self._numbers.setdefault(name, str(_FIRST_NUMBER + len(self._numbers)))
        is_address = name.upper().endswith(_ADDRESSES)
        os.environ[name] = f"https://unset-{number}.invalid" if is_address else number


def unset_names(environment: Mapping[str, str]) -> list[str]:
    """Return the names that the project's .env had at synthesis, and this environment lacks."""
    names = environment.get("STEPWELL_DOTENV_NAMES", "").split()
    return [name for name in names if name not in environment]


def errors_in(reply: Json) -> list[str]:
    """Return a reply's error, or those of the agents that it describes."""
    if "error" in reply:
        return [reply["error"]["message"]]
    return [agent["error"] for agent in reply.get("agents", {}).values() if "error" in agent]


def with_advice(reply: Json, *, unset: list[str]) -> Json:
    """Name the unset secrets in the error of a call whose modules or hooks failed."""
    error = reply.get("error", {})
    if not unset or error.get("code") != ProjectError.code or "secrets set" in error["message"]:
        return reply
    commands = ", ".join(f"`stepwell secrets set {name}`" for name in unset)
    return _with_note(reply, f"If this needs a variable of .env that the stack lacks: {commands}.")


def _with_note(reply: Json, note: str) -> Json:
    def noted(message: str) -> str:
        return f"{message.rstrip('. ')}. {note}"

    if "error" in reply:
        return {"error": reply["error"] | {"message": noted(reply["error"]["message"])}}
    agents = {
        name: {"error": noted(agent["error"])} if "error" in agent else agent
        for name, agent in reply["agents"].items()
    }
    return {"agents": agents}

"""A child process of `toolbox` on Lambda, which answers requests with an environment of its own.

Requests and replies are lines of JSON on a socket, so a tool may use stdin and stdout freely.
"""

import json
import os
import socket
import subprocess
import sys
from contextlib import suppress

from stepwell.redaction import remember_variables, trace_without_messages
from stepwell.text import Json
from stepwell_functions import resume_garbage_collection
from stepwell_functions.toolbox_actions import answer, logger
from stepwell_functions.toolbox_placeholders import Placeholders

_TRACE = "_X_AMZN_TRACE_ID"  # Lambda sets this variable anew for each invocation.


class Child:
    """The parent's side. A child with `placeholders`, even an empty list, must get no real call."""

    def __init__(
        self,
        *,
        environment: dict[str, str],
        path: list[str],
        secrets: dict[str, str],
        placeholders: list[str] | None,
    ) -> None:
        self._settings = {"secret_names": list(secrets), "placeholders": placeholders}
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(None)  # The project's code may have set a default timeout.
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-P", "-m", __name__, str(theirs.fileno())],
                env=environment | secrets | {"PYTHONPATH": os.pathsep.join(path)},
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )

    def is_running(self) -> bool:
        return self._process.poll() is None

    def ask(self, event: Json) -> Json:
        """Return the reply. If the child ends first, raise, so that the caller sees a crash."""
        message = self._settings | {"event": event, "trace": os.environ.get(_TRACE)}
        line = b""
        with suppress(OSError), self._socket.makefile("rb") as replies:
            self._socket.sendall(json.dumps(message).encode() + b"\n")
            line = replies.readline()
        if not line.endswith(b"\n"):
            self.close()
            raise ChildProcessError("The process that runs the project's code ended.")
        reply: Json = json.loads(line)
        return reply

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._socket.close()


def _serve(parent: socket.socket) -> None:
    resume_garbage_collection()
    parent.set_inheritable(False)
    # A tool's forked child must not keep the socket open, which would hide this process's death.
    os.register_at_fork(after_in_child=lambda: os.dup2(0, parent.fileno(), inheritable=False))
    for line in parent.makefile("rb"):
        parent.sendall(json.dumps(_answer(**json.loads(line))).encode() + b"\n")


def _answer(
    *, event: Json, trace: str | None, secret_names: list[str], placeholders: list[str] | None
) -> Json:
    remember_variables({name: os.environ.get(name) for name in secret_names})
    if trace:
        os.environ[_TRACE] = trace
    if placeholders is None:
        return answer(event)
    supplied = Placeholders(placeholders)
    reply = supplied.checked(answer(event))
    if reply.get("unset_secrets"):
        logger.warning("Set these with `stepwell secrets set`", names=reply["unset_secrets"])
    return reply


if __name__ == "__main__":
    try:
        _serve(socket.socket(fileno=int(sys.argv[1])))
    except BaseException as error:
        logger.error("The process failed", trace=trace_without_messages(error))
    os._exit(1)  # An ordinary exit would wait for the threads of suspended runs.

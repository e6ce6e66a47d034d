"""A fork server, which imports the toolbox once so that a worker starts in milliseconds.

The server never loads a project's code, and it ends with the process that started it. Each worker
has a supervisor process, which reports the worker's exit status. The supervisor kills the worker's
process group when the request pipe closes, which happens even if the host gets `kill -9`.
"""

import gc
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from importlib import import_module
from typing import NamedTuple, NoReturn

# Python and the preloaded modules read these variables only at startup, so a change to one needs a
# new server.
_READ_AT_START = ("PYTHON", "POWERTOOLS_", "PYDANTIC_", "LD_", "DYLD_", "LANG", "LC_", "TZ")


class Ends(NamedTuple):
    """A worker's file descriptors."""

    requests: int
    replies: int
    status: int
    log: int


class ForkServer:
    """The host's handle on the server, which starts on first use and restarts when needed."""

    def __init__(self, *modules: str) -> None:
        self._modules = modules
        self._socket: socket.socket | None = None
        self._settings: dict[str, str] = {}
        self._processes: list[subprocess.Popen[bytes]] = []

    def fork(self, ends: Ends, env: dict[str, str]) -> None:
        settings = {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}
        if self._socket and settings == self._settings:
            with suppress(ConnectionError):
                socket.send_fds(self._socket, [b"."], ends)
                return
        self.close()
        self._socket, self._settings = self._start(env, ends.log), settings
        socket.send_fds(self._socket, [b"."], ends)

    def close(self) -> None:
        """Stop the server. Its workers keep running."""
        if self._socket:
            self._socket.close()
        self._socket = None
        self._processes = [process for process in self._processes if process.poll() is None]

    def _start(self, env: dict[str, str], log: int) -> socket.socket:
        # Without -P, a json.py in the project would hide the standard module.
        command = [sys.executable, "-P", "-u", "-m", "stepwell_infra.local.toolbox_main"]
        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                [*command, *self._modules],
                stdin=theirs.fileno(),
                stdout=log,
                stderr=log,
                env=env,
                start_new_session=True,
            )
        self._processes.append(process)
        return ours


def serve(modules: list[str]) -> Ends:
    """Fork a worker for each request from the host. This returns only inside a new worker."""
    for module in modules:
        import_module(module)
    gc.freeze()  # Otherwise a worker's first garbage collection would copy every page.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as host:
        os.dup2(os.open(os.devnull, os.O_RDWR), 0)
        while descriptors := socket.recv_fds(host, 1, len(Ends._fields))[1]:
            if os.fork() == 0:
                break
            for descriptor in descriptors:
                os.close(descriptor)
        else:
            os._exit(0)
    return _split(Ends(*descriptors))


def _split(ends: Ends) -> Ends:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if worker := os.fork():
        _supervise(worker, ends)
    os.setsid()
    os.close(ends.status)
    return ends


def _supervise(worker: int, ends: Ends) -> NoReturn:
    try:
        os.close(ends.replies)
        threading.Thread(target=_kill_on_hangup, args=(worker, ends.requests)).start()
        status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(worker, signal.SIGKILL)
        os.write(ends.status, b"%d" % status)
    finally:
        os._exit(0)


def _kill_on_hangup(worker: int, requests: int) -> None:
    hangup = select.poll()
    hangup.register(requests, select.POLLHUP)
    hangup.poll()
    with suppress(ProcessLookupError):
        os.kill(worker, signal.SIGKILL)

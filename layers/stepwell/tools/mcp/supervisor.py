"""`supervisor.py GRACE COMMAND…` runs a command that cannot outlive whoever writes to its stdin.

The command must lead its own process group. A watcher stays behind, and kills that group GRACE
seconds after stdin's other end closes, which the kernel does even for `kill -9`. It is a process
and not a thread, so that a command that holds the GIL, or is not Python, dies as well.
"""

import os
import select
import signal
import sys
import time


def supervised(command: list[str], grace: float = 0) -> list[str]:
    return [sys.executable, "-I", "-S", __file__, str(grace), *command]


def _watch(group: int, grace: float) -> None:
    os.close(1)  # Or the reader would not see the command's output end.
    hangup = select.poll()
    hangup.register(0, select.POLLHUP)
    hangup.poll()
    time.sleep(grace)
    os.killpg(group, signal.SIGKILL)


def _main(grace: str, *command: str) -> None:
    group = os.getpid()
    if os.fork() == 0:
        _watch(group, float(grace))
    else:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would too.
        os.execv(command[0], command)


if __name__ == "__main__":
    _main(*sys.argv[1:])

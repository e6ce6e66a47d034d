"""A toolbox worker's process, which answers each line of JSON with a line of JSON.

The first line that it reads holds its settings. Lines of progress may come before a reply. The
pipes are not stdin and stdout, so a tool that uses those cannot disturb them.
"""

import json
import os
import sys
from typing import Any, BinaryIO

from stepwell.project.code import Sources, pin_sources
from stepwell_functions.toolbox import handler
from stepwell_infra.local.toolbox_forks import Ends, serve


def main(ends: Ends) -> None:
    requests, replies = _take_pipes(ends)

    async def report(progress: dict[str, Any]) -> None:
        _send(replies, {"progress": progress})

    if not (setup := requests.readline()):
        return
    _configure(**json.loads(setup))
    _send(replies, {"ready": True})
    for line in requests:
        _send(replies, handler(json.loads(line) | {"report": report}, None))


def _take_pipes(ends: Ends) -> tuple[BinaryIO, BinaryIO]:
    os.dup2(ends.log, 1)
    os.dup2(ends.log, 2)
    os.close(ends.log)
    os.set_inheritable(ends.requests, False)
    os.set_inheritable(ends.replies, False)
    # A tool's forked child must not keep the pipe open, which would hide this process's death.
    os.register_at_fork(after_in_child=lambda: os.dup2(0, ends.replies, inheritable=False))
    return os.fdopen(ends.requests, "rb"), os.fdopen(ends.replies, "wb")


def _configure(root: str, env: dict[str, str], sources: Sources, load_tools: bool) -> None:
    os.chdir(root)
    os.environ.clear()
    os.environ.update(env, STEPWELL_PROJECT=root)
    pin_sources(sources)
    if load_tools:
        handler({"action": "list"}, None)


def _send(replies: BinaryIO, reply: dict[str, Any]) -> None:
    replies.write(json.dumps(reply).encode() + b"\n")
    replies.flush()


if __name__ == "__main__":
    main(serve(sys.argv[1:]))

"""The model server's process. It prints one line, its URL or an error, and exits with stdin."""

import json
import os
import sys
import threading
import traceback
from pathlib import Path
from typing import TextIO

from stepwell.errors import ModelError
from stepwell_infra.local.model.embedder import ONNX, Embedder
from stepwell_infra.local.model.engine import Engine
from stepwell_infra.local.model.server import Server
from stepwell_infra.local.model.weights import CHAT, fetch


def main(setting: str, repo: str, log: Path) -> None:
    chats = setting == "model"
    threading.Thread(target=_end_with_parent, daemon=True).start()
    parent, terminal = _divert_output(log)
    try:
        with terminal:
            folder = fetch(repo, CHAT if chats else ONNX, terminal)
        server = Server(Engine(folder)) if chats else Embedder(folder)
    except ModelError as error:
        traceback.print_exc()
        print(json.dumps({"error": error.message}), file=parent, flush=True)
        return
    print(json.dumps({"url": server.url}), file=parent, flush=True)
    server.serve_forever()


def _end_with_parent() -> None:
    """Exit when stdin closes, which happens however the parent ends."""
    os.read(0, 1)
    os._exit(0)


def _divert_output(log: Path) -> tuple[TextIO, TextIO]:
    """Send everything that libraries print to the log, and return the real stdout and stderr."""
    stdout, stderr = os.fdopen(os.dup(1), "w"), os.fdopen(os.dup(2), "w")
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    os.environ.update(NO_COLOR="1")
    return stdout, stderr


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))

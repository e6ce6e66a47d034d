"""Runs code that a model wrote in the `sandbox` function, and is the adapter for created tools.

A model's code runs nowhere else, and always under `LIMITS`.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from stepwell.errors import ToolError
from stepwell.host import SandboxStopped, ToolRunner
from stepwell.text import Json, clean_json
from stepwell.tools.invocation import Invocation
from stepwell.tools.spec import ToolResult
from stepwell.tools.values import as_text

LIMITS = {
    "seconds": 10,
    "memory_bytes": 128_000_000,
    "output_bytes": 100_000,
    "file_bytes": 4_000_000,  # This fits Lambda's payload limit, even in base64.
    "files": 100,
}


@dataclass(frozen=True)
class Execution:
    output: str = ""
    value: str | None = None  # The value of the last expression.
    error: str | None = None
    traceback: str = ""
    # The new content of each changed file, or None for a deleted file.
    files: dict[str, bytes | None] = field(default_factory=dict)


class CodeFailed(ToolError):
    def __init__(self, summary: str, traceback: str = "") -> None:
        super().__init__(traceback or summary)
        self.summary = summary


async def execute(
    host: ToolRunner, code: str, files: Mapping[str, bytes], **inputs: Any
) -> Execution:
    encoded = {path: b64encode(content).decode() for path, content in files.items()}
    request = {"code": code, "inputs": inputs, "files": encoded, "limits": LIMITS}
    try:
        reply = await host.sandbox(request)
    except SandboxStopped:
        stopped = "The code was stopped, because it took too much time or memory."
        return Execution(error=stopped, traceback=stopped)
    written = reply.get("files", {})
    changed = {path: None if new is None else b64decode(new) for path, new in written.items()}
    texts = {key: reply[key] for key in ("output", "value", "error", "traceback") if key in reply}
    return Execution(**clean_json(texts), files=changed)


async def call_function(host: ToolRunner, code: str, name: str, arguments: Json) -> Any:
    """Call the function `name` that `code` defines, and return its JSON value.

    Raises `CodeFailed` if the code fails.
    """
    ending = f"import json as _json\n_json.dumps({name}(**_arguments), ensure_ascii=False)"
    ran = await execute(host, f"{code}\n\n{ending}", {}, _arguments=arguments)
    if ran.error is not None:
        raise CodeFailed(ran.error, ran.traceback)
    try:
        return clean_json(json.loads(ran.value or ""))
    except (ValueError, RecursionError):
        raise CodeFailed(f"What {name} returned can't be read as JSON.") from None


async def invoke(call: Invocation) -> ToolResult:
    """Call a tool that an agent created."""
    name, code = call.spec.name.partition("/")[2], call.spec.settings["code"]
    return ToolResult(as_text(await call_function(call.host, code, name, call.arguments)))

"""The A2A 1.0 messages that a client reads. The official SDK is too big for the `tool` function."""

import hashlib
import json
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel


class _Wire(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class Interface(_Wire):
    url: str
    protocol_binding: str = ""
    protocol_version: str = ""
    tenant: str = ""


class Card(_Wire):
    supported_interfaces: list[Interface] = []

    @property
    def json_rpc(self) -> Interface | None:
        for it in self.supported_interfaces:
            if it.protocol_binding == "JSONRPC" and it.protocol_version.split(".")[0] == "1":
                return it
        return None


class Part(_Wire):
    text: str | None = None
    data: Any = None
    url: str | None = None
    raw: str | None = Field(default=None, exclude=True, repr=False)  # A file, in base64.
    filename: str = ""
    media_type: str = ""

    @property
    def is_file(self) -> bool:
        return self.raw is not None or self.url is not None

    @property
    def is_inline(self) -> bool:
        return self.url is None or self.url.startswith("data:")

    @property
    def facts(self) -> str:
        address = None if self.is_inline else self.url
        return ", ".join(filter(None, [self.filename, self.media_type, address]))

    @property
    def shown(self) -> str:
        if self.text is not None:
            return self.text
        if "data" in self.model_fields_set:
            return f"\n{json.dumps(self.data, ensure_ascii=False)}\n"
        return f"\n[A file, which is not shown: {self.facts}]\n"


class Content(_Wire):
    """A message or an artifact."""

    message_id: str = ""
    parts: list[Part] = []

    @property
    def shown(self) -> str:
        return self._joined(self.parts)

    @property
    def without_files(self) -> str:
        return self._joined([part for part in self.parts if not part.is_file])

    @property
    def files(self) -> list[Part]:
        return [part for part in self.parts if part.is_file]

    def _joined(self, parts: list[Part]) -> str:
        """A streamed artifact's parts may break in mid-word. A message's are whole."""
        return ("\n" if self.message_id else "").join(part.shown for part in parts).strip()


class Status(_Wire):
    state: str
    message: Content = Content()
    timestamp: str = ""

    @property
    def mark(self) -> str:
        """A digest that tells one question from the next, even if they have no new id or time."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()


class Task(_Wire):
    id: str
    context_id: str = ""
    status: Status
    artifacts: list[Content] = []


class Sent(_Wire):
    task: Task | None = None
    message: Content | None = None


class Failure(_Wire):
    code: int
    message: str = ""


class Envelope(_Wire):
    result: Any = None
    error: Failure | None = None

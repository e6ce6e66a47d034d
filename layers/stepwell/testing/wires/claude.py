"""What Claude refuses, at Anthropic and on Bedrock, and how it signs its thinking.

A signature records the model, the thinking's text, everything that came before the thinking, and
the thinking block before it. So a request can be checked with no memory of earlier ones.
"""

import base64
import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from stepwell.text import Json

_NAME = re.compile(r"claude-(opus|sonnet|haiku|fable|mythos)-(\d)(?:-(\d)(?!\d))?")
_THINKING = ("thinking", "redacted_thinking")


@dataclass(frozen=True)
class Claude:
    """One request to one model. `body` has the form of Anthropic's Messages."""

    family: str
    version: tuple[int, int]
    body: Json

    @classmethod
    def named(cls, name: str, body: Json) -> "Claude":
        """A name that gives no version, such as an alias, has only the rules of every Claude."""
        match = _NAME.search(name)
        if match is None:
            return cls(family="", version=(0, 0), body=body)
        return cls(family=match[1], version=(int(match[2]), int(match[3] or 0)), body=body)

    @property
    def thinks(self) -> bool:
        """Whether the reply opens with thinking. From Claude 5 on, it does by default."""
        if self._thinking.get("type") is None:
            return self.version >= (5, 0)
        return bool(self._thinking["type"] != "disabled")

    def sign(self, text: str) -> str:
        """The signature of the reply's thinking."""
        earlier = [_identity(block) for _, _, block in self._own_thinking()]
        prefix = self._prefix(len(self.body["messages"]))
        record = [self._model, _digest(text), prefix, earlier[-1] if earlier else None]
        return base64.b64encode(json.dumps(record).encode()).decode()

    def complaints(self) -> Iterator[str]:
        yield from self._about_sampling()
        yield from self._about_thinking()
        yield from self._about_tools()
        yield from self._about_signatures()
        if self.version >= (4, 6) and self.body["messages"][-1]["role"] == "assistant":
            yield "This model does not support assistant message prefill."

    @property
    def _model(self) -> str:
        return f"{self.family}-{self.version[0]}-{self.version[1]}"

    @property
    def _thinking(self) -> Json:
        return self.body.get("thinking") or {}

    @property
    def _binds_thinking(self) -> bool:
        return self.version >= (5, 1)

    def _about_sampling(self) -> Iterator[str]:
        sent = [it for it in ("temperature", "top_p", "top_k") if self.body.get(it) is not None]
        for name in sent:
            value = self.body[name]
            if (name, value) == ("temperature", 1):
                continue
            if self.version >= (4, 7):
                yield f"`{name}` is deprecated for this model."
            if self.thinks and not (name == "top_p" and value >= 0.95):
                yield f"`{name}` may not be changed when thinking is enabled."
            if name == "temperature" and not 0 <= value <= 1:
                yield "temperature: range: 0..1"
        if self.version >= (4, 1) and {"temperature", "top_p"} <= set(sent):
            yield "`temperature` and `top_p` cannot both be specified for this model."

    def _about_thinking(self) -> Iterator[str]:
        kind = self._thinking.get("type")
        is_always_on = self.family in ("fable", "mythos") or (
            self.version >= (5, 5) and self.family != "haiku"
        )
        refused = {
            "enabled": self.version >= (4, 7),
            "adaptive": (0, 0) < self.version < (4, 6),
            "disabled": is_always_on,
        }
        if refused.get(kind or ""):
            yield f'"thinking.type.{kind}" is not supported for this model.'
        if kind == "enabled":
            budget = self._thinking["budget_tokens"]
            if budget < 1024:
                yield "thinking.enabled.budget_tokens: Input should be at least 1024"
            if self.body.get("max_tokens") is not None and self.body["max_tokens"] <= budget:
                yield "`max_tokens` must be greater than `thinking.budget_tokens`."

    def _about_tools(self) -> Iterator[str]:
        if (self.body.get("tool_choice") or {}).get("type") in ("any", "tool"):
            if self.version >= (5, 1) and self.family != "haiku":
                yield 'tool_choice: type "tool" and "any" are not supported for this model.'
            if self._thinking.get("type") == "enabled":
                yield "Thinking may not be enabled when tool_choice forces tool use."
        for index, tool in enumerate(self.body.get("tools") or ()):
            schema = tool.get("input_schema", {"type": "object"})
            if schema.get("type") != "object":
                yield f"tools.{index}.custom.input_schema.type: Input should be 'object'"
            if schema.keys() & {"oneOf", "allOf", "anyOf"}:
                yield (
                    f"tools.{index}.custom.input_schema: input_schema does not support oneOf, "
                    "allOf, or anyOf at the top level"
                )

    def _about_signatures(self) -> Iterator[str]:
        for index, place, block in self._all_thinking():
            record = _record(block)
            if record is None or record[1] != _digest(block.get("thinking", "")):
                yield f"messages.{index}.content.{place}: Invalid `signature` in `thinking` block"
        behavior = (self._thinking.get("block_binding") or {}).get("prefix_mismatch_behavior")
        if not self._binds_thinking or behavior == "drop_block":
            return
        # Thinking may be left out from the start or the end, but not from between two blocks.
        previous = None
        for index, place, block in self._own_thinking():
            _, _, prefix, predecessor = _record(block) or []
            if prefix != self._prefix(index) or previous not in (None, predecessor):
                yield (
                    f"messages.{index}.content.{place}: Invalid `signature` in `thinking` block. "
                    "The block is bound to a different conversation. Remove the block, or set "
                    '`thinking.block_binding.prefix_mismatch_behavior` to "drop_block".'
                )
            previous = _identity(block)

    def _all_thinking(self) -> Iterator[tuple[int, int, Json]]:
        for index, message in enumerate(self.body["messages"]):
            for place, block in enumerate(blocks(message["content"])):
                if block["type"] in _THINKING:
                    yield index, place, block

    def _own_thinking(self) -> list[tuple[int, int, Json]]:
        """Claude passes over another model's thinking without an error."""
        return [it for it in self._all_thinking() if (_record(it[2]) or [""])[0] == self._model]

    def _prefix(self, count: int) -> str:
        """A digest of the system prompt, the tools in any order, and the first messages."""
        tools = {tool["name"]: _unmarked(tool) for tool in self.body.get("tools") or ()}
        messages = [[it["role"], _compared(it["content"])] for it in self.body["messages"][:count]]
        return _digest([_compared(self.body.get("system")), tools, messages])


def blocks(content: str | list[Json] | None) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _compared(content: str | list[Json] | None) -> list[object]:
    """Content without what a signature ignores: thinking, cache markers, and space around text."""
    kept: list[object] = []
    for block in blocks(content):
        if block["type"] == "text":
            kept.append(block["text"].strip())
        elif block["type"] == "tool_result":
            kept.append(_unmarked(block) | {"content": _compared(block.get("content"))})
        elif block["type"] not in _THINKING:
            kept.append(_unmarked(block))
    return kept


def _unmarked(block: Json) -> Json:
    return {key: value for key, value in block.items() if key != "cache_control"}


def _record(block: Json) -> list[str | None] | None:
    try:
        record = json.loads(base64.b64decode(block.get("signature") or ""))
    except ValueError:
        return None
    return record if isinstance(record, list) and len(record) == 4 else None


def _identity(block: Json) -> str:
    return _digest(block["signature"])


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]

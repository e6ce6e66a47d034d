"""Cache markers, for the models that cache only what is marked: Claude, and Amazon's own."""

from stepwell.models.capabilities import Capabilities
from stepwell.models.prompt.composition import Prompt
from stepwell.text import Json

_MARKER = {"cache_control": {"type": "ephemeral"}}


def marked(prompt: Prompt, able: Capabilities) -> list[Json]:
    """Return the prompt's messages, with a marker ending each prefix that a later call will resend.

    Nothing else is marked, because writing to the cache costs extra.
    """
    messages = prompt.messages
    if able.cache_minimum is None or prompt.tokens < able.cache_minimum:
        return messages
    # The last answer is where the history ends.
    ends = [n for n, message in enumerate(messages) if _is_answer(message)][-1:]
    if messages[0]["role"] == "system":
        ends.append(0)
    if prompt.tools:
        ends += [n for n, message in enumerate(messages) if _can_mark(message, able)][-1:]
    return [_mark(message) if n in ends else message for n, message in enumerate(messages)]


def _is_answer(message: Json) -> bool:
    return message["role"] == "assistant" and not message.get("tool_calls")


def _can_mark(message: Json, able: Capabilities) -> bool:
    """Nova refuses a marker after a tool's call or result, and Bedrock one after a document."""
    content = message["content"]
    if isinstance(content, list) and content[-1]["type"] == "file":
        return False
    return bool(
        message["role"] == "user" or (message["role"] == "tool" and able.family == "claude")
    )


def _mark(message: Json) -> Json:
    content = message["content"]
    if isinstance(content, list):
        return message | {"content": [*content[:-1], content[-1] | _MARKER]}
    return message | _MARKER

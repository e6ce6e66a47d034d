"""Checks a value with Amazon Bedrock Guardrails.

If Bedrock only masks text, the value is rewritten. Any other intervention blocks the value.
"""

import asyncio
import math
from collections.abc import Iterator
from typing import Any

from stepwell.guardrails.checks import Check, map_texts
from stepwell.host import ModelAccess
from stepwell.models.metering import metered
from stepwell.models.table import listed
from stepwell.project.sections.agent import Bedrock
from stepwell.text import Json

_IN_MODEL_TABLE = "bedrock/guardrails"
_CHARACTERS_PER_UNIT = 1000


async def apply(host: ModelAccess, settings: Bedrock, check: Check, *, seconds: float) -> Json:
    """Return the reason as `block`, or a `value`, which is None if nothing is to change."""
    if not (texts := _texts(check.value)):
        return {"value": None}
    request = {
        "guardrailIdentifier": settings.id,
        "guardrailVersion": settings.version,
        "source": "INPUT" if check.stage in ("input", "tool_result") else "OUTPUT",
        "content": [{"text": {"text": text}} for text in texts],
    }
    # Each of a guardrail's policies is priced apart, and only the reply says which it has.
    rates = listed(_IN_MODEL_TABLE)["guardrail_cost_per_unit"]
    async with metered(
        _IN_MODEL_TABLE,
        most_units=sum(math.ceil(len(text) / _CHARACTERS_PER_UNIT) for text in texts),
        usd_per_unit=sum(rate for policy, rate in rates.items() if "Image" not in policy),
        is_optional=False,
    ) as cost:
        async with asyncio.timeout(seconds):  # A wait for dollars is not part of this time.
            reply = await host.apply_guardrail(request)
        cost.usd = sum(units * rates.get(policy, 0) for policy, units in reply["usage"].items())
    if reply["action"] == "NONE":
        return {"value": None}
    outputs = [output["text"] for output in reply.get("outputs", [])]
    if set(_actions(reply.get("assessments"))) - {"NONE"} != {"ANONYMIZED"}:
        return {"block": "".join(outputs[:1])}
    masked = dict(zip(texts, outputs, strict=True))
    return {"value": map_texts(check.value, lambda text: masked.get(text, text))}


def _texts(value: Any) -> list[str]:
    found: dict[str, str] = {}
    map_texts(value, lambda text: found.setdefault(text, text))
    return [text for text in found if text.strip()]


def _actions(part: Any) -> Iterator[str]:
    """Yield every `action` at any depth, since each policy nests its findings in its own way."""
    if isinstance(part, dict):
        if "action" in part:
            yield part["action"]
        part = list(part.values())
    if isinstance(part, list):
        for item in part:
            yield from _actions(item)

"""What a model can do and how it is reached, worked out from its settings and the model table.

Nothing here reads a secret or opens a connection, so `stepwell check` and the CDK app use it too.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from stepwell import plugins
from stepwell.models.table import listed
from stepwell.project.config import Model
from stepwell.text import Json

Wire = Literal["chat", "responses", "bedrock", "litellm", "plugin"]
Use = Literal["chat", "embedding"]
Family = Literal["claude", "gpt", "nova", "gemini", "other"]

# The Bedrock names that Converse serves. litellm has other routes, such as `bedrock/invoke/ID`.
BEDROCK_NAME = re.compile(
    r"bedrock/(?:converse/)?(?:(?P<region>[a-z]{2}(?:-[a-z]+)+-\d+)/)?(?P<id>arn:.+|[^/]+)"
)
SAMPLING = ("temperature", "top_p", "top_k")

_PENALTIES = ("frequency_penalty", "presence_penalty", "logit_bias", "logprobs")
_NOT_ON_WIRE: dict[Wire, tuple[str, ...]] = {
    "responses": (*_PENALTIES, "seed", "stop", "top_k"),
    "bedrock": (*_PENALTIES, "seed"),
}
_FAMILIES: dict[Family, str] = {
    "claude": r"claude",
    "gpt": r"(^|[/.:])(gpt-\d|o\d)",
    "nova": r"amazon\.nova",
    "gemini": r"gemini-",
}
_REASONING_GPT = re.compile(r"(^|/)gpt-([5-9]|[12]\d)(?![\do])")


@dataclass(frozen=True)
class Capabilities:
    """What the table says of one model. A model that it does not list is refused nothing."""

    family: Family
    can_reason: bool | None  # None if the table does not list the model.
    reasons_by_default: bool
    adaptive_thinking: bool  # Claude chooses how long to think, rather than being given a budget.
    sampling: bool
    forced_tools: bool
    json_schema: bool  # The provider can hold a reply to a JSON Schema.
    cache_minimum: int | None  # Tokens in the shortest prefix to mark. None if it takes no marks.

    @property
    def thinks_on_a_budget(self) -> bool:
        return self.family == "claude" and bool(self.can_reason) and not self.adaptive_thinking

    def reasons(self, parameters: Json) -> bool:
        """Whether the model will think before it answers a request with these parameters."""
        if isinstance(parameters.get("thinking"), dict):
            return bool(parameters["thinking"].get("type") != "disabled")
        effort = reasoning_effort(parameters)
        return self.reasons_by_default if effort is None else effort != "none"


def wire_of(model: Model, use: Use = "chat") -> Wire:
    """Which of the providers in `stepwell.models.providers` serves the model."""
    provider, slash, name = model.name.partition("/")
    if slash and provider == "local":
        return "chat"
    if slash and provider != "openai" and provider in plugins.names("providers"):
        return "plugin"
    if provider == "azure" and "/" in name:  # One of litellm's routes, such as `azure/o_series/`.
        return "litellm"
    if (slash and provider in ("openai", "azure")) or (model.base_url and not slash):
        if use == "embedding":
            return "chat"
        return model.api or ("responses" if _needs_responses(model.name) else "chat")
    return "bedrock" if _is_on_bedrock_wire(model, use) else "litellm"


def needs_litellm(model: Model, use: Use) -> bool:
    """Whether litellm serves this model. Its fallbacks are not considered."""
    return wire_of(model, use) == "litellm"


@lru_cache(maxsize=256)
def capabilities(name: str) -> Capabilities:
    entry = listed(name)
    family = _family(name)
    can_reason = bool(entry.get("supports_reasoning")) if entry else None
    if not entry and _REASONING_GPT.search(name):
        can_reason = True  # A newer GPT than the table knows, or an Azure deployment named for one.
    return Capabilities(
        family=family,
        can_reason=can_reason,
        reasons_by_default=bool(can_reason) and _reasons_by_default(family, entry),
        adaptive_thinking=bool(entry.get("supports_adaptive_thinking")),
        sampling=entry.get("supports_sampling_params", True),
        forced_tools=entry.get("supports_forced_tool_use", True),
        json_schema=_takes_json_schema(family, entry),
        cache_minimum=_cache_minimum(name, family, entry),
    )


def unsupported_parameters(model: Model, parameters: Json | None = None) -> dict[str, str]:
    """Which of these parameters, or else of the model's own, it would refuse, and why."""
    given = model.parameters if parameters is None else parameters
    given = {key: value for key, value in given.items() if value is not None}
    able, wire = capabilities(model.name), wire_of(model)
    reasons = able.reasons(given)
    refused: dict[str, str] = {}
    for key in _NOT_ON_WIRE.get(wire, ()):
        api = "the Responses API" if wire == "responses" else "Bedrock's Converse API"
        refused[key] = f"{model.name} is called through {api}, which has no {key}."
    if not able.sampling:
        refused |= {key: f"{model.name} does not take {key}." for key in SAMPLING}
    elif reasons:
        for key in _refused_while_reasoning(able, given):
            refused[key] = f"{model.name} does not take {key} while it reasons."
    if able.can_reason is False:
        refused |= dict.fromkeys(("reasoning_effort", "thinking"), f"{model.name} does not reason.")
    is_forced = given.get("tool_choice", "auto") not in ("auto", "none")
    if is_forced and (not able.forced_tools or (able.thinks_on_a_budget and reasons)):
        refused["tool_choice"] = f"{model.name} can't be made to call a tool."
    if given.get("reasoning_effort") == "none" and _always_reasons(listed(model.name)):
        refused["reasoning_effort"] = f"{model.name} always reasons, so its effort can't be none."
    return {key: why for key, why in refused.items() if key in given}


def reasoning_effort(parameters: Json) -> str | None:
    """The effort that was asked for, in Chat Completions' spelling or in Responses'."""
    reasoning = parameters.get("reasoning")
    nested = reasoning.get("effort") if isinstance(reasoning, dict) else None
    effort = parameters.get("reasoning_effort") or nested
    return effort if isinstance(effort, str) else None


def _refused_while_reasoning(able: Capabilities, parameters: Json) -> tuple[str, ...]:
    if able.family == "gpt":
        return (*SAMPLING, *_PENALTIES, "stop")
    if able.family == "claude":
        return ("top_k",) if parameters.get("temperature") == 1 else ("temperature", "top_k")
    if able.family == "nova" and reasoning_effort(parameters) == "high":
        return SAMPLING
    return ()


def _needs_responses(name: str) -> bool:
    """OpenAI's reasoning models take tools, and keep their reasoning, only on Responses."""
    entry = listed(name)
    if entry.get("mode") == "responses":
        return True
    able = capabilities(name)
    if able.family != "gpt" or not able.can_reason:
        return False
    return "/v1/responses" in entry.get("supported_endpoints", ["/v1/responses"])


def _is_on_bedrock_wire(model: Model, use: Use) -> bool:
    """litellm's own Bedrock settings, such as `aws_role_name`, ask for litellm."""
    settings = model.parameters.keys() - {"aws_region_name"}
    if any(key.startswith("aws_") or key == "model_id" for key in settings):
        return False
    if not BEDROCK_NAME.fullmatch(model.name):
        return False
    return use == "chat" or "amazon.titan-embed-text" in model.name


def _family(name: str) -> Family:
    matching = (family for family, words in _FAMILIES.items() if re.search(words, name, re.I))
    return next(matching, "other")


def _reasons_by_default(family: Family, entry: Json) -> bool:
    if family in ("claude", "nova"):
        return bool(entry.get("thinking_always_on") or entry.get("thinking_on_by_default"))
    return bool(entry.get("default_reasoning_effort") != "none")


def _always_reasons(entry: Json) -> bool:
    return entry.get("supports_none_reasoning_effort") is False


def _takes_json_schema(family: Family, entry: Json) -> bool:
    """For most providers `supports_response_schema` only means that litellm can imitate it."""
    if entry.get("litellm_provider") in ("openai", "azure") or family == "gemini":
        return bool(entry.get("supports_response_schema"))
    native = ("supports_native_structured_output", "supports_bedrock_native_structured_output")
    return any(entry.get(key) for key in native)


def _cache_minimum(name: str, family: Family, entry: Json) -> int | None:
    """Claude and Amazon's models cache only what is marked. Others cache by themselves."""
    is_on_bedrock = name.startswith("bedrock/")
    if family != "claude" and not (is_on_bedrock and "amazon." in name):
        return None
    if is_on_bedrock and not entry.get("supports_prompt_caching"):
        return None
    return int(entry.get("prompt_cache_min_tokens", 1024))

"""What a model costs and how much it holds, by the model table."""

import re
from dataclasses import dataclass
from typing import Any

from stepwell.host import Json
from stepwell.models.request import Usage
from stepwell.models.table import listed
from stepwell.project.config import Model, Price

_LOCAL = {"input_cost_per_token": 0, "output_cost_per_token": 0, "max_input_tokens": 8192}
_TIER = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")


@dataclass(frozen=True)
class Terms:
    rates: Json  # In the table's own words. Empty if the price is unknown.
    context_window: int | None
    max_output: int | None
    images: bool = False
    pdfs: bool = False
    audio: bool = False

    def price(self, input_tokens: int) -> Price | None:
        """The dearest that a token of this request can be."""
        if not self.rates:
            return None
        fresh, _, written, output, reasoning = self._per_token(input_tokens)
        return Price(input=_millions(fresh, written), output=_millions(output, reasoning))

    def charge(self, usage: Json) -> Usage:
        """Price OpenAI's `usage`, whose totals include the cached and the reasoning tokens."""
        prompt = _count(usage, "prompt_tokens")
        # Gemini and xAI leave reasoning out of `completion_tokens`, but not out of the total.
        output = max(_count(usage, "completion_tokens"), _count(usage, "total_tokens") - prompt)
        read = _count(usage.get("prompt_tokens_details"), "cached_tokens")
        written = _count(usage, "cache_creation_input_tokens")
        thought = min(output, _count(usage.get("completion_tokens_details"), "reasoning_tokens"))
        counts = max(0, prompt - read - written), read, written, output - thought, thought
        rates = self._per_token(prompt)
        usd = sum(n * rate for n, rate in zip(counts, rates, strict=True))
        heard = _count(usage.get("prompt_tokens_details"), "audio_tokens")
        surcharge = max(0, self.rates.get("input_cost_per_audio_token", 0) - rates[0])
        return Usage(prompt, output, usd + heard * surcharge)

    def _per_token(self, input_tokens: int) -> tuple[float, float, float, float, float]:
        """Dollars for fresh input, cache reads, cache writes, output and reasoning."""
        tiers = [(int(found[2]), found[1]) for key in self.rates if (found := _TIER.fullmatch(key))]
        _, tier = max((t for t in tiers if input_tokens > t[0] * 1000), default=(0, ""))

        def rate(key: str, default: float) -> float:
            return float(self.rates.get(key + tier) or self.rates.get(key, default))

        fresh, output = rate("input_cost_per_token", 0), rate("output_cost_per_token", 0)
        read = rate("cache_read_input_token_cost", fresh)
        written = rate("cache_creation_input_token_cost", fresh)
        return fresh, read, written, output, rate("output_cost_per_reasoning_token", output)


def terms(model: Model) -> Terms:
    entry = _LOCAL if model.name.startswith("local/") else listed(model.name)
    rates = entry if "input_cost_per_token" in entry else {}
    if model.price:
        rates = {
            "input_cost_per_token": model.price.input / 1e6,
            "output_cost_per_token": model.price.output / 1e6,
        }
    window = model.context_window or entry.get("max_input_tokens")
    stated = {"vision": model.images, "pdf_input": model.pdfs, "audio_input": model.audio}
    takes = [bool(entry.get(f"supports_{k}")) if v is None else v for k, v in stated.items()]
    return Terms(rates, window, entry.get("max_output_tokens"), *takes)


def _count(counts: Any, key: str) -> int:
    value = counts.get(key) if isinstance(counts, dict) else None
    return value if isinstance(value, int) and value > 0 else 0


def _millions(*rates: float) -> float:
    return round(max(rates) * 1e6, 9)

"""The most that an image or a transcript should cost, in dollars, or None if its price is unknown.

Providers charge by the image, pixel, second or token, and accept no limit, so these err high.
"""

from stepwell.models.prices import terms
from stepwell.models.table import listed
from stepwell.project.config import Model
from stepwell.text import Json

_IMAGE_TOKENS = 8192
_PIXELS = 2048 * 2048
_TOKENS_HEARD, _TOKENS_WRITTEN = 50, 10  # For each second of speech.
_LEAST_BYTES_A_SECOND = {"audio/wav": 8000}
_LEAST_COMPRESSED = 1000


def of_image(model: Model, prompt: str) -> float | None:
    rates = _rates(model)
    drawing = max(
        _highest(rates, "cost_per_image", but="token"),
        _highest(rates, "cost_per_pixel") * _PIXELS,
        _highest(rates, "output_cost_per_image_token", "output_cost_per_token") * _IMAGE_TOKENS,
    )
    reading = _highest(rates, "input_cost_per_token") * len(prompt.encode())
    return drawing + reading if drawing or model.price else None


def of_transcript(model: Model, media_type: str, size: int) -> float | None:
    rates = _rates(model)
    heard = _highest(rates, "input_cost_per_audio_token", "input_cost_per_token") * _TOKENS_HEARD
    written = _highest(rates, "output_cost_per_token") * _TOKENS_WRITTEN
    rate = max(_highest(rates, "cost_per_second"), heard + written)
    seconds = size / _LEAST_BYTES_A_SECOND.get(media_type, _LEAST_COMPRESSED)
    return rate * seconds if rate or model.price else None


def _rates(model: Model) -> Json:
    return terms(model).rates if model.price else listed(model.name)


def _highest(rates: Json, *kinds: str, but: str = "priority") -> float:
    """Return the highest rate whose key contains one of `kinds`, and does not contain `but`."""
    keys = [key for key in rates if any(kind in key for kind in kinds) and but not in key]
    return float(max((rates[key] for key in keys), default=0))

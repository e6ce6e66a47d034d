"""The errors and warnings that `check` and `doctor` give about models, from the model table."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta

from stepwell.models import media_prices
from stepwell.models.capabilities import unsupported_parameters
from stepwell.models.prices import terms
from stepwell.models.table import listed
from stepwell.project.models import NamedModel

RETIREMENT_NOTICE = timedelta(days=60)


def model_errors(named: NamedModel) -> Iterator[str]:
    if named.use == "chat":
        for parameter, reason in unsupported_parameters(named.model).items():
            yield f"{named.file}: {named.key}.parameters.{parameter}: {reason}"


def model_warnings(named: NamedModel) -> Iterator[str]:
    name = named.model.name
    for warning in (retirement_warning(name), _price_warning(named), _ollama_warning(named)):
        if warning:
            yield f"{named.file}: {named.key}: {warning}"


def retirement_warning(name: str, today: date | None = None) -> str | None:
    entry = listed(name)
    if "deprecation_date" not in entry:
        return None
    today = today or datetime.now(UTC).date()
    retires = date.fromisoformat(entry["deprecation_date"])
    if retires - today > RETIREMENT_NOTICE:
        return None
    fact = f"{name} {'was retired' if retires <= today else 'will be retired'} on {retires}."
    if "successor_model" not in entry:
        return f"{fact} Choose a newer model."
    return f"{fact} Its successor is {_as_written(entry['successor_model'], beside=name)}."


def _as_written(key: str, beside: str) -> str:
    """Return a key of the model table with the provider prefix that a project's file would use."""
    for provider in (beside.partition("/")[0], listed(key).get("litellm_provider")):
        if "/" not in key and listed(f"{provider}/{key}"):
            return f"{provider}/{key}"
    return key


def _price_warning(named: NamedModel) -> str | None:
    if _has_price(named):
        return None
    name = named.model.name
    if named.use == "embedding":
        effect = ""
    elif named.use == "chat" and name.startswith("openrouter/"):
        effect = ", so a run with a dollar limit cannot use it"
    else:
        effect = ", so its calls may count as $0 and a run with a dollar limit cannot use it"
    return (
        f"no price is known for {name}{effect}. Check the name, or set "
        "`price: {input: N, output: N}` in dollars per million tokens."
    )


def _has_price(named: NamedModel) -> bool:
    if named.use == "image":
        return media_prices.of_image(named.model, prompt="") is not None
    if named.use == "transcription":
        return media_prices.of_transcript(named.model, media_type="audio/wav", size=1) is not None
    return terms(named.model).price(input_tokens=0) is not None


def _ollama_warning(named: NamedModel) -> str | None:
    provider, _, model = named.model.name.partition("/")
    if provider != "ollama" or named.use != "chat":
        return None
    return (
        f"ollama/ uses Ollama's text completion API, which has no tool calls. Write "
        f"ollama_chat/{model}, or openai/{model} with `base_url: http://localhost:11434/v1`."
    )

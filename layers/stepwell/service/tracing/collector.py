"""The trace collector's settings, from stepwell.yaml or else from the OTEL_ variables."""

from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote

from stepwell.errors import ProjectError
from stepwell.project.sections.operations import Tracing, exporter_variable, variable
from stepwell.project.variables import Lookup, expand, expand_all

_PATH = "/v1/traces"
_CAPTURING = ("true", "span_only", "span_and_event")


@dataclass(frozen=True)
class Collector:
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    resource: dict[str, str]
    content: bool

    @classmethod
    async def of(cls, settings: Tracing, secret: Lookup) -> Self:
        if not settings.endpoint and exporter_variable("PROTOCOL") == "grpc":
            raise ProjectError(
                "Traces are sent over HTTP, not gRPC. Set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL to "
                "http/protobuf, and use the collector's HTTP port, which is usually 4318."
            )
        capture = variable("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT").lower() in _CAPTURING
        content = capture if settings.content is None else settings.content
        url, headers = await _url(settings, secret), await _headers(settings, secret)
        return cls(url, headers, _resource(settings), content)


async def _url(settings: Tracing, secret: Lookup) -> str:
    if not settings.endpoint and (whole := variable("EXPORTER_OTLP_TRACES_ENDPOINT")):
        return whole
    base = await expand(settings.endpoint or "", secret) or variable("EXPORTER_OTLP_ENDPOINT")
    address, mark, query = base.strip().partition("?")
    return address.rstrip("/").removesuffix(_PATH) + _PATH + mark + query


async def _headers(settings: Tracing, secret: Lookup) -> dict[str, str]:
    """Return the request headers.

    Headers from OTEL_ variables may hold credentials, so they are sent only to an endpoint that
    also comes from those variables.
    """
    standard = ""
    if not settings.endpoint:
        standard = exporter_variable("HEADERS") or await secret("OTEL_EXPORTER_OTLP_HEADERS") or ""
    given = _pairs(standard) | await expand_all(settings.headers, secret)
    return {name.lower(): value.strip() for name, value in given.items()}


def _resource(settings: Tracing) -> dict[str, str]:
    given = {"service.name": "stepwell"} | _pairs(variable("RESOURCE_ATTRIBUTES"))
    name = settings.service or variable("SERVICE_NAME")
    return given | {"service.name": name} if name else given


def _pairs(text: str) -> dict[str, str]:
    pairs = (pair.partition("=") for pair in text.split(","))
    return {name.strip(): unquote(value.strip()) for name, equals, value in pairs if equals}

"""`retention` and `tracing` in stepwell.yaml. Data with no retention period is kept forever."""

import os
from datetime import timedelta

from pydantic import Field

from stepwell.project.sections.network import Url
from stepwell.project.sections.strict import Config, Word

_CENTURY = 36_500


class Retention(Config):
    # A caller who repeats a request gets its run back, so the run must outlast those repeats.
    runs_days: float | None = Field(default=None, ge=1, le=_CENTURY)
    events_days: float | None = Field(default=None, gt=0, le=_CENTURY)
    files_days: float | None = Field(default=None, gt=0, le=_CENTURY)

    @property
    def periods(self) -> dict[str, timedelta]:
        days = {"runs": self.runs_days, "events": self.events_days, "files": self.files_days}
        days["batches"] = days["forgotten_facts"] = self.runs_days
        return {kind: timedelta(days=count) for kind, count in days.items() if count}


# `tracing` in stepwell.yaml. What it leaves out is taken from the standard OTEL_ variables.


class Tracing(Config):
    endpoint: Url | None = None  # OTLP over HTTP, without /v1/traces.
    headers: dict[str, Word] = {}
    service: Word | None = None
    content: bool | None = None  # Whether spans include the content of messages.
    sample: float = Field(default=1, ge=0, le=1)

    @property
    def is_on(self) -> bool:
        if variable("SDK_DISABLED").lower() == "true" or variable("TRACES_EXPORTER") == "none":
            return False
        return bool(self.endpoint or exporter_variable("ENDPOINT"))


def variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip()


def exporter_variable(name: str) -> str:
    return variable(f"EXPORTER_OTLP_TRACES_{name}") or variable(f"EXPORTER_OTLP_{name}")

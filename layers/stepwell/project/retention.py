"""`retention` in stepwell.yaml: how long things are kept. What has no period is kept for good."""

from datetime import timedelta

from pydantic import Field

from stepwell.project.shape import Config

_CENTURY = 36_500


class Retention(Config):
    # A caller who repeats a request gets its run back, so the run must outlast those repeats.
    runs_days: float | None = Field(default=None, ge=1, le=_CENTURY)
    events_days: float | None = Field(default=None, gt=0, le=_CENTURY)
    files_days: float | None = Field(default=None, gt=0, le=_CENTURY)

    @property
    def periods(self) -> dict[str, timedelta]:
        days = {"runs": self.runs_days, "events": self.events_days, "files": self.files_days}
        days["batches"] = self.runs_days
        return {kind: timedelta(days=count) for kind, count in days.items() if count}

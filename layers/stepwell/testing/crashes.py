"""`stepwell crashtest`, as a function."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from stepwell.runs.start import RunRequest
from stepwell.runs.views import DecisionView
from stepwell.testing.database import fresh_database
from stepwell.testing.harness import scripted
from stepwell.testing.model import ScriptedModel
from stepwell.text import Json
from stepwell_infra.crashtest.campaign import MAX_TRIALS, crash_test
from stepwell_infra.crashtest.report import Report


async def crashtest(
    input: str,
    project: Path | str = ".",
    *,
    model: ScriptedModel | None = None,
    decide: bool | Callable[[DecisionView], bool | Json] = False,
    max_trials: int = MAX_TRIALS,
    **fields: Any,
) -> Report:
    """Run once for real, with `model` in place of the project's if it is given, and then replay.

    `decide` settles what the real run waits for. `fields` are those of `POST /v1/runs`.
    """
    if max_trials < 1:
        raise ValueError(f"max_trials must be at least 1, not {max_trials}.")

    async def answer(decision: DecisionView) -> Json:
        verdict = decide(decision) if callable(decide) else decide
        return {"approve": verdict} if isinstance(verdict, bool) else verdict

    request, options = RunRequest(input=input, **fields), dict[str, Any](max_trials=max_trials)
    if model:
        options["swap_model"] = lambda real: scripted(real, model.url)
        options["default_embedding_model"] = "none"  # A test downloads nothing unasked.
    async with fresh_database() as url:
        return await crash_test(Path(project), request, url, answer, **options)

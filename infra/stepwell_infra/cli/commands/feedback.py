"""`stepwell feedback`: rate a run, or see how it was rated."""

from typing import Annotated, Any

from typer import Argument, Option

from stepwell.errors import RequestError
from stepwell_infra.cli import terminal
from stepwell_infra.cli.exits import Exit
from stepwell_infra.cli.signals import run_command

_WORDS = {"good": 1.0, "bad": 0.0}


def feedback(
    run: Annotated[str, Argument(metavar="RUN", help="Its id.")],
    score: Annotated[
        str | None, Argument(metavar="[SCORE]", help="good, bad, or from 0 to 1.")
    ] = None,
    comment: Annotated[str | None, Option(metavar="TEXT", help="Why.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the feedback as JSON.")] = False,
) -> None:
    if comment is not None and score is None:
        raise RequestError("A comment needs a SCORE: good, bad, or from 0 to 1.")
    given = None if score is None else {"score": _number(score), "comment": comment}
    run_command(_feedback(run.strip(), given, as_json))


async def _feedback(run: str, given: dict[str, Any] | None, as_json: bool) -> Exit:
    from stepwell_infra.cli.hosts.connection import connect

    async with connect() as client:
        if given:
            await client.feedback.give(run, **given)
        rating = (await client.runs.get(run))["feedback"]
    terminal.write(
        (terminal.exact_json(rating, indent=2) if as_json else _describe(run, rating)) + "\n"
    )
    return Exit.SUCCEEDED


def _number(score: str) -> float:
    try:
        number = float(_WORDS.get(score.lower(), score))
    except ValueError:
        number = -1
    if not 0 <= number <= 1:
        raise RequestError(f"SCORE is good, bad, or a number from 0 to 1, not {score!r}.")
    return number


def _describe(run: str, rating: dict[str, Any] | None) -> str:
    if not rating:
        return f"{run} has no feedback."
    return f"{run} is rated {rating['score']:g}. {rating['comment']}".rstrip()

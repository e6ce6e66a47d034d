"""The chore that folds a session's older turns into its summary.

A summary covers only the turns that the model has read. If the model fails, the chore saves what it
has and fails too. The other turns stay in the history, and the session's next run starts the chore
again.
"""

from stepwell.engine.context import Run
from stepwell.engine.lookups import LookupContext
from stepwell.engine.task import Answer, Task
from stepwell.errors import RunError
from stepwell.memory import summaries
from stepwell.memory.summaries import Backlog
from stepwell.strategies.registry import strategy

BYTES_PER_WORD = 10  # Generous, since a summary that runs over is clipped.
_REFUSALS = ("content_filtered", "context_overflow")
_OWN_LIMITS = ("step_limit", "budget_exceeded")


@strategy(name="_summarise")
async def summarise(run: Run, task: Task, session: str, room: int) -> Answer:
    """Summarise a session's older turns, a piece at a time."""
    if not (found := await run.look_up(task, read_backlog, session=session, room=room)):
        return Answer(None)
    backlog, limit = Backlog(**found), summaries.longest(room)
    text, saved_text, through = backlog.summary, backlog.summary, backlog.after
    # A backlog that was journaled without its ends can only be saved whole.
    ends = backlog.ends or [*(None for _ in backlog.pieces[1:]), backlog.through]
    failure = None
    for piece, end in zip(backlog.pieces, ends, strict=True):
        try:
            text = await _fold(run, task, text, piece, limit)
        except RunError as error:
            is_within_first_turn = through == backlog.after and text != backlog.summary
            outgrew_limits = is_within_first_turn and error.code in _OWN_LIMITS
            if error.code not in _REFUSALS and not outgrew_limits:
                failure = error
                break
            # Every later summary would stop at this piece too, so a digest stands in for it.
            text = summaries.digest(text, piece, limit)
        if end is not None:
            saved_text, through = text, end
    if through > backlog.after:
        span = {"after": backlog.after, "through": through}
        await run.look_up(task, save_summary, session=session, text=saved_text, **span)
    if failure:
        raise failure
    return Answer(None)


async def _fold(run: Run, task: Task, summary: str, piece: str, limit: int) -> str:
    instructions = run.prompt(task, "summarise", words=limit // BYTES_PER_WORD)
    turns = run.prompt(task, "turns_to_summarise", summary=summary, turns=piece)
    reply = await run.ask(task, turns, instructions=instructions)
    if reply.stop == "filtered":
        raise RunError("The provider's filter stopped the summary.", code="content_filtered")
    if not reply.text.strip():
        raise RunError("The model's summary was empty.", code="invalid_output")
    return summaries.clip(reply.text.strip(), limit)


async def read_backlog(ctx: LookupContext, session: str, room: int) -> Backlog | None:
    return await summaries.backlog(ctx.scope, ctx.user or "", session, room)


async def save_summary(
    ctx: LookupContext, session: str, after: int, through: int, text: str
) -> None:
    await summaries.save(ctx.scope, ctx.run, ctx.user or "", session, after, through, text)

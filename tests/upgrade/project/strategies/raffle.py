from dataclasses import replace

from stepwell import Answer, Run, Task, strategy


@strategy
async def raffle(run: Run, task: Task) -> Answer:
    """Put a draw, the time and a note into the prompt, so that a replay must find the same ones."""
    draw, now = await run.random(), await run.now()
    await run.write_note(task, "ticket", f"{draw} at {now.isoformat()}")
    await run.emit("raffle.drawn", draw=draw)
    notes = await run.read_notes(task)
    return await run.solve(replace(task, input=f"{task.input} {notes['ticket']}"), "react")

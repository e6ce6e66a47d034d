"""What one model call of a run is given.

The prompt only grows: a request begins with the request before it and the reply to that. Providers
cache such a prefix, and Claude accepts its earlier thinking only behind the same prefix. So what is
new in a turn goes with the turn's input, and is recorded for later turns to send again.
"""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import chain, takewhile
from typing import Any

from stepwell.engine.briefing import keys, split, without
from stepwell.engine.effects import Ask
from stepwell.engine.history import SessionHistory, fits
from stepwell.engine.journal import Journal
from stepwell.engine.state import RunState
from stepwell.memory.attachments.store import for_model
from stepwell.memory.turns import Note, paragraphs, with_notes, with_supplied
from stepwell.models.embeddings import embed
from stepwell.models.messages import Message, Reply, UserMessage
from stepwell.models.prompt.marks import with_marks
from stepwell.models.prompt.toolspecs import alias
from stepwell.models.request import Request
from stepwell.project.skills import READ_SKILL
from stepwell.runs.platform import Platform
from stepwell.runs.request import Supplied
from stepwell.text import Json, clean_json
from stepwell.tools.catalog import Offer
from stepwell.tools.images import latest_images
from stepwell.tools.results import READ_RESULT
from stepwell.tools.search.shown import are_many, extended, question, shown
from stepwell.tools.skills import skills_note
from stepwell.tools.spec import ToolSpec

MAX_TOOLS = 128  # OpenAI refuses a request with more.
NEEDED = 3  # A turn keeps the last turn's list if that has this many of its best tools.


class RequestBuilder:
    def __init__(self, platform: Platform, progress: RunState, journal: Journal, ask: Ask) -> None:
        self._platform = platform
        self._progress = progress
        self._journal = journal
        self._ask = ask
        self._supplied = progress.supplied if ask.with_history else Supplied()
        self._model = platform.swap_model(progress.revision.model_of(ask.agent))
        # The local model makes one call in a turn, and is then shown that turn alone.
        self._is_local = self._model.name.startswith("local/")
        access = progress.revision.config.access
        # An end user's instructions are sent in the user's role, unless the project trusts them.
        self._may_instruct = not progress.by_end_user or access.end_users_instruct
        self._notes: list[Note] = []
        self._offered: list[ToolSpec] = []

    async def request(self) -> Request:
        ask, progress, run = self._ask, self._progress, self._progress.run
        scope = self._platform.database.tenant(run.tenant)
        past = await progress.past(scope) if ask.with_history else SessionHistory()
        history = await past.history(scope, ask.agent, run.user, self._prompt)
        self._offered = await self._tools(past)
        tools, forced = self._forced(self._offered)
        supplied = self._supplied.model_dump(include={"temperature"}, exclude_none=True)
        self._notes = self._all_notes(past)
        request = Request(
            model=self._model,
            messages=self._messages(),
            instructions=await self._instructions(),
            history=history,
            summary=past.summary and self._prompt("summary", summary=past.summary),
            tools=tools,
            transcripts=progress.transcripts,
            output_schema=ask.output_schema,
            # The strategy's come last, since it may rely on its temperature.
            parameters=supplied | forced | ask.parameters,
            images=await latest_images(scope, run.user, run.session, chain(*history, ask.messages)),
            attachments=await for_model(
                scope, run.user, run.session, ask.attachments, history, ask.agent.tools
            ),
        )
        request = self._with_instructions_once(request, past)
        # A cut could drop the turn that holds a fact or a passage, so then it is sent again.
        repeated = keys(self._notes) & keys(note for turn in past.turns for note in turn.notes)
        if repeated and not self._is_local and fits(request):
            self._notes = without(self._notes, repeated, self._prompt)
            request = replace(request, messages=self._messages())
        await past.measure(scope, run.id, request, ask.agent.history)
        return request

    def record(self) -> Json:
        """What the request had that the journal lacks. `memory.turns` reads it back."""
        progress, messages = self._progress, self._ask.messages
        sent: Json = {}
        names = [tool.name for tool in self._offered]
        if names != progress.sent_tools:
            sent["tools"] = names
        if not self._ask.with_history or messages[:1] != (UserMessage(progress.task.input),):
            return sent
        sent["length"] = len(messages)
        if self._notes != progress.sent_notes:
            sent["notes"] = [note.stored() for note in self._notes]
        last = takewhile(lambda it: isinstance(it, UserMessage), reversed(messages[1:]))
        said = [it.text for it in last if isinstance(it, UserMessage)]
        if said:
            sent["said"] = said[::-1]
        if len(messages) == 1 and self._supplied.after_input:
            sent["after_input"] = [asdict(it.message()) for it in self._supplied.after_input]
        return dict(clean_json(sent))

    def _with_instructions_once(self, request: Request, past: SessionHistory) -> Request:
        """An end user's instructions need not go with the input if the history can hold them.

        A client that keeps the conversation sends them with every request. They then go ahead of
        its first message, where the model saw them in the first turn.
        """
        given = _instructions_among(self._notes)
        if not given or not request.history or self._is_local or not fits(request):
            return request
        history = list(request.history)
        if self._supplied.history is not None:
            history[0] = with_notes(history[0], given)
        elif _instructions_among(note for it in past.turns for note in it.notes)[-1:] != given:
            return request
        self._notes = [note for note in self._notes if note not in given]
        return replace(request, history=history, messages=self._messages())

    def _messages(self) -> list[Message]:
        after_input = [it.message() for it in self._supplied.after_input]
        marks = Note(with_marks("", self._ask.attachments))
        return with_notes(with_supplied(self._ask.messages, after_input), [*self._notes, marks])

    def _all_notes(self, past: SessionHistory) -> list[Note]:
        notes = [*self._pending(past), *split(self._ask.briefing, self._ask.notes)]
        if self._supplied.instructions and not self._may_instruct:
            notes.insert(0, Note(self._supplied.instructions, "instructions"))
        if self._required():
            notes.append(Note(self._prompt("required_tools", tools=self._required())))
        return notes

    def _pending(self, past: SessionHistory) -> list[Note]:
        """A run keeps the note that it began with, though those calls are settled meanwhile."""
        if self._ask.with_history and self._progress.sent_notes is not None:
            return [note for note in self._progress.sent_notes if note.kind == "pending"]
        if not past.pending:
            return []
        return [Note(self._prompt("pending_calls", calls=past.pending), "pending")]

    def _required(self) -> list[str]:
        """The client's tools that the model must begin with one of, by their names on the wire."""
        names = {tool.name for tool in self._supplied.client_tools if tool.required}
        return [alias(spec.name) for spec in self._ask.served if spec.name in names]

    def _forced(self, tools: list[ToolSpec]) -> tuple[list[ToolSpec], Json]:
        """The tools and the parameters that bind the model to those, until it has replied once."""
        required = self._required()
        if not required or any(isinstance(it, Reply) for it in self._ask.messages):
            return tools, {}
        if len(required) == 1:
            return tools, {"tool_choice": {"type": "function", "function": {"name": required[0]}}}
        # Providers can force one named tool or any tool, so a choice among some needs its own list.
        return [it for it in tools if alias(it.name) in required], {"tool_choice": "required"}

    async def _instructions(self) -> str:
        ask, progress = self._ask, self._progress
        supplied = self._supplied.instructions if self._may_instruct else ""
        parts = [ask.instructions, supplied, await self._resources()]
        if READ_SKILL in ask.tools:
            parts.append(skills_note(progress.revision, ask.agent, progress.task.strategy))
        if ask.output_schema is not None:
            parts.append(self._prompt("output_schema", schema=ask.output_schema))
        return paragraphs(*parts)

    def _prompt(self, name: str, /, **variables: Any) -> str:
        prompts, strategy = self._progress.revision.prompts, self._progress.task.strategy
        return prompts.render(name, variables, agent=self._ask.agent.name, strategy=strategy)

    async def _tools(self, past: SessionHistory) -> list[ToolSpec]:
        ask, progress = self._ask, self._progress
        offer = await self._offer(ask.tools)
        tools = await offered(self._platform, progress, ask, offer.tools, past)
        if any(ranking.partial for ranking in progress.best_tools.values()):
            self._warn({"embedding_model": "Tools were chosen by their keywords alone."})
        served = {spec.name: spec for spec in ask.served}
        tools = [*(tool for tool in tools if tool.name not in served), *served.values()]
        # Any tool's result may be long. A project's own `read_result` hides this one.
        is_taken = any(tool.name == READ_RESULT.name for tool in tools)
        if 0 < len(tools) < MAX_TOOLS and not is_taken and not self._is_local:
            tools.append(READ_RESULT)
        return in_order(tools, progress.sent_tools or past.tools)

    async def _resources(self) -> str:
        if not (entries := self._ask.agent.resources):
            return ""
        offer = await self._offer([f"{entry.partition('/')[0]}/*" for entry in entries])
        read = {entry: offer.resources.get(entry, {}) for entry in entries}
        self._warn({entry: got["error"] for entry, got in read.items() if "error" in got})
        found = [{"uri": it.partition("/")[2], "text": got.get("text")} for it, got in read.items()]
        return self._prompt("resources", resources=found)

    async def _offer(self, patterns: Sequence[str]) -> Offer:
        catalog, revision = self._platform.catalog, self._progress.revision
        offer = await catalog.offer(revision, patterns, self._progress.run.id)
        for source in [source for source in offer.down if revision.config.mcp[source].required]:
            await catalog.require(revision, source)
            offer = await catalog.offer(revision, patterns, self._progress.run.id)
        self._warn(offer.down)
        return offer

    def _warn(self, reasons: Mapping[str, str]) -> None:
        reported = self._progress.reported
        for source in reasons.keys() - reported:
            reported.add(source)
            self._journal.emit("tools.unavailable", source=source, reason=reasons[source])


def _instructions_among(notes: Iterable[Note]) -> list[Note]:
    return [note for note in notes if note.kind == "instructions"]


# The tools that go into one model call: all of the agent's or, if they are many, the best few.
#
# Tools come first in a prompt, so any change to their list makes a provider read the whole prompt
# again. The last call's list therefore stands for as long as it serves.


async def offered(
    platform: Platform,
    progress: RunState,
    ask: Ask,
    tools: dict[str, ToolSpec],
    past: SessionHistory,
) -> list[ToolSpec]:
    settings = ask.agent.tool_search
    if not are_many(tools.values(), settings):
        return list(tools.values())
    if ask.aloud and len(ask.messages) > 1 and progress.sent_tools:
        chosen = extended(tools, settings, progress.sent_tools, ask.messages)
    else:
        chosen = await _for_new_turn(platform, progress, ask, tools, past)
    searched = (await platform.catalog.offer(progress.revision, ask.tools)).tools
    created = [tool for name, tool in tools.items() if name not in searched]  # By this very run.
    return [*chosen, *(tool for tool in created if tool not in chosen)]


def in_order(tools: Sequence[ToolSpec], earlier: Sequence[str]) -> list[ToolSpec]:
    """The earlier order, if these are the same tools. A server may list its own in any order."""
    by_name = {tool.name: tool for tool in tools}
    return [by_name[name] for name in earlier] if by_name.keys() == set(earlier) else list(tools)


async def _for_new_turn(
    platform: Platform,
    progress: RunState,
    ask: Ask,
    tools: dict[str, ToolSpec],
    past: SessionHistory,
) -> list[ToolSpec]:
    settings, history = ask.agent.tool_search, [turn.words for turn in past.turns]
    # "Yes, do it" fits no tool, so the turn before has a say.
    wanted = [(ask.messages, settings.show), *((it, settings.show // 2) for it in history[-1:])]
    found = await asyncio.gather(
        *(_best(platform, progress, ask, question(turn), limit) for turn, limit in wanted)
    )
    if past.tools and set(found[0][:NEEDED]) <= set(past.tools):
        return extended(tools, settings, past.tools, ask.messages)
    best = {name for names in found for name in names}
    return shown(tools, settings, best, history, ask.messages)


async def _best(
    platform: Platform, progress: RunState, ask: Ask, query: str, limit: int
) -> list[str]:
    """Remembered, so that vectors which arrive in mid-run do not change the offer."""
    if (key := (ask.tools, query, limit)) not in progress.best_tools:
        ranking = platform.finder.rank(progress.revision, ask.tools, query, limit, embed)
        progress.best_tools[key] = await ranking
    return progress.best_tools[key].names

"""Produces a reply by asking the model which tool to use, then for arguments or an answer.

Every choice, argument and word is the model's. A turn makes one tool call and then answers.
"""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from stepwell.errors import ModelError
from stepwell_infra.local.model import choice, grammars, prompts
from stepwell_infra.local.model.engine import Ask, BadGrammar, Engine, Token
from stepwell_infra.local.model.request import Function, Request

Delta = dict[str, Any]

_GROUNDING = 2.0  # This is added to the logits of the tokens in a tool's result.
_BREVITY = 6.0  # This is added to the logit of the token that ends a reply.
_LABEL = 32  # An intent's label has at most this many tokens.
_LOOP = 16  # The model is looping once it has written the same run of this many tokens three times.


class Reply:
    def __init__(self, engine: Engine, request: Request, wanted: Callable[[], bool]) -> None:
        self._engine = engine
        self._request = request
        self._wanted = wanted
        self._turns = request.turns()
        self._limit = request.max_completion_tokens or request.max_tokens
        self.finish_reason = "stop"
        self.prompt_tokens = 0
        self.completion_tokens = 0

    def deltas(self) -> Iterator[Delta]:
        tools = prompts.labels(self._request.functions)
        label = self._choose(tools)
        yield from self._call(label, tools[label]) if label else self._answer()

    def _choose(self, tools: dict[str, Function]) -> str | None:
        turn, must_call = self._turns[-1], self._request.must_call
        if not tools or (turn.results and not must_call):
            return None
        ask = Ask(prompts.intent(tools, turn.question), _LABEL, alternatives=choice.ALTERNATIVES)
        return choice.choose(self._generate(ask), tools, must_call)

    def _call(self, label: str, function: Function) -> Iterator[Delta]:
        ask = Ask(prompts.arguments(label, function, self._turns), self._limit)
        schema = {"type": "object", "properties": {}} | function.parameters
        arguments = "".join(self._write_json(ask, grammars.for_json(schema, lead=" "))).strip()
        if self.finish_reason == "stop":
            self.finish_reason = "tool_calls"
        call = {"index": 0, "id": f"call_{uuid.uuid4().hex[:24]}", "type": "function"}
        yield {"tool_calls": [call | {"function": {"name": function.name, "arguments": arguments}}]}

    def _answer(self) -> Iterator[Delta]:
        schema = self._request.output_schema
        chat = prompts.answer(self._request.instructions, self._turns, schema)
        ask = Ask(chat, self._limit, self._request.temperature or 0)
        if schema is None:
            texts = self._write(replace(ask, favour=self._logit_biases()))
        else:
            texts = self._write_json(ask, grammars.for_json(schema))
        return ({"content": text} for text in texts if text)

    def _logit_biases(self) -> dict[int, float]:
        """Return biases that favour a tool result's words or, with no result, a short reply."""
        if facts := prompts.facts(self._turns[-1]):
            return dict.fromkeys(self._engine.tokenize(f"{facts} {facts}"), _GROUNDING)
        return dict.fromkeys(self._engine.endings, _BREVITY)

    def _write_json(self, ask: Ask, choices: list[str]) -> Iterator[str]:
        for grammar in choices:
            try:
                yield from self._write(replace(ask, grammar=grammar))
                return
            except BadGrammar as error:
                print(f"Trying a looser grammar: {error}", flush=True)
        raise ModelError("This model can't be held to JSON.")

    def _write(self, ask: Ask) -> Iterator[str]:
        written: list[str] = []
        # This estimate stands if generation stops early.
        self.prompt_tokens = self._engine.estimate(ask.prompt)
        for token in self._generate(ask):
            self.completion_tokens += 1
            self.prompt_tokens = token.prompt_tokens or self.prompt_tokens
            self.finish_reason = "length" if token.finish_reason == "length" else "stop"
            written.append(token.text)
            yield token.text
            if _loops(written):
                self.finish_reason = "length" if ask.grammar else "stop"
                return

    def _generate(self, ask: Ask) -> Iterator[Token]:
        for token in self._engine.generate(ask):
            if not self._wanted():
                raise ConnectionAbortedError
            yield token


def _loops(tokens: list[str]) -> bool:
    return len(tokens) > _LOOP and "".join(tokens).count("".join(tokens[-_LOOP:])) >= 3

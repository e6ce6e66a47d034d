"""Generates text with mistralrs. All generation is streamed, so it can be stopped at any token."""

import json
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from stepwell.errors import ModelError, RequestError

Chat = list[dict[str, str]]

# mistralrs streams only chats. This branch lets a "chat" be a plain text to continue.
_PLAIN = "{% if messages[0]['role'] == 'plain' %}BOS{{ messages[0]['content'] }}{% else %}"


class BadGrammar(Exception):
    """The grammar engine can't express this constraint."""


@dataclass(frozen=True)
class Ask:
    prompt: str | Chat
    max_tokens: int | None = None
    temperature: float = 0
    grammar: str | None = None  # A grammar is written in llguidance's Lark syntax.
    # Each value is added to its token's logit.
    favour: dict[int, float] = field(default_factory=dict)
    alternatives: int = 0


@dataclass(frozen=True)
class Token:
    text: str
    finish_reason: str | None
    prompt_tokens: int  # This is known only at the last token.
    alternatives: dict[str, float]  # These are the likeliest tokens and their log probabilities.


class Engine:
    def __init__(self, folder: Path) -> None:
        # The runner takes one call at a time, though its streams may overlap.
        self._lock = threading.Lock()
        try:
            config = json.loads((folder / "tokenizer_config.json").read_bytes())
            self._runner = _load(folder, _template(folder, config))
        except (ValueError, OSError, ImportError) as error:
            reason = str(error).partition("\n")[0].rstrip(".")
            raise ModelError(f"It failed to load: {reason}. Check its files.") from error
        added = json.loads((folder / "tokenizer.json").read_bytes()).get("added_tokens", [])
        marks = [re.escape(token["content"]) for token in added if token["special"]]
        self._marks = re.compile("|".join(marks) or "(?!)")
        self.endings = [t["id"] for t in added if t["content"] == config.get("eos_token")]

    def tokenize(self, text: str) -> list[int]:
        with self._lock:
            return list(self._runner.tokenize_text(self._defuse(text), False, None))

    def estimate(self, prompt: str | Chat) -> int:
        """Count the prompt's tokens, without the few that the chat template adds."""
        texts = [prompt] if isinstance(prompt, str) else [turn["content"] for turn in prompt]
        return len(self.tokenize("".join(texts)))

    def generate(self, ask: Ask) -> Iterator[Token]:
        """Yield the model's tokens. Dropping the iterator stops the model."""
        try:
            with self._lock:
                chunks = self._runner.send_chat_completion_request(self._request(ask))
            for chunk in chunks:
                yield _token(chunk)
        except ValueError as error:
            raise self._translate(str(error)) from error

    def _request(self, ask: Ask) -> Any:
        from mistralrs import ChatCompletionRequest

        prompt = ask.prompt
        chat = [{"role": "plain", "content": prompt}] if isinstance(prompt, str) else prompt
        return ChatCompletionRequest(
            model="default",
            messages=[turn | {"content": self._defuse(turn["content"])} for turn in chat],
            stream=True,
            enable_thinking=False,
            max_tokens=ask.max_tokens,
            temperature=ask.temperature,
            top_p=1.0,
            grammar=ask.grammar,
            grammar_type="lark" if ask.grammar else None,
            logit_bias=ask.favour or None,
            logprobs=ask.alternatives > 0,
            top_logprobs=ask.alternatives or None,
        )

    def _defuse(self, text: str) -> str:
        """Break up special tokens, such as <|im_end|>, so that they stay text in a message."""
        text = text.encode(errors="replace").decode()
        return self._marks.sub(lambda mark: f"{mark[0][0]} {mark[0][1:]}", text)

    def _translate(self, reason: str) -> Exception:
        if "Invalid grammar" in reason:
            return BadGrammar(reason)
        if "sequence length is greater" in reason:
            with self._lock:
                window = self._runner.max_sequence_length()
            message = f"This model's maximum context length is {window} tokens. Send fewer."
            return RequestError(message, code="context_length_exceeded")
        return ModelError(reason)


def _template(folder: Path, config: dict[str, Any]) -> str:
    file = folder / "chat_template.jinja"
    own = file.read_text("utf-8") if file.exists() else config.get("chat_template")
    if isinstance(own, list):
        own = {entry["name"]: entry["template"] for entry in own}.get("default")
    if not own:
        raise ModelError("It has no chat template. Name a chat model, often called Instruct.")
    start = "{{ bos_token }}" if "bos_token" in own else ""
    return _PLAIN.replace("BOS", start) + own.removesuffix("\n") + "{% endif %}"


def _load(folder: Path, template: str) -> Any:
    from mistralrs import ModelDType, Runner, Which

    with TemporaryDirectory() as scratch:
        file = Path(scratch, "template.jinja")
        file.write_text(template, "utf-8")
        # On a CPU, F32 reads a prompt faster than half precision or quantized weights do.
        which: Any = Which.Plain(model_id=str(folder.resolve()), dtype=ModelDType.F32)
        return Runner(which, jinja_explicit=str(file), token_source="none")


def _token(chunk: Any) -> Token:
    choice = chunk.choices[0]
    likeliest = choice.logprobs.top_logprobs if choice.logprobs else []
    return Token(
        text=choice.delta.content or "",
        finish_reason=choice.finish_reason,
        prompt_tokens=chunk.usage.prompt_tokens if chunk.usage else 0,
        alternatives={token.bytes: token.logprob for token in likeliest if token.bytes},
    )

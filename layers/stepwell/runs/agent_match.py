"""The routing rules that need no model call. Each returns an agent, or None if in doubt."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from stepwell.memory.search.words import spaced, terms
from stepwell.project.config import Agent

Method = Literal["only", "follow_up", "words", "meaning", "model", "fallback"]

MAX_CHARACTERS = 2000  # Routing reads this much of a message or a description.
_TELLING_WORDS = 2  # Keywords needed to decide. A single match is too often chance.
_FOLLOW_UP_WORDS = 2
_REPLY_WORDS = 5
_QUESTION_MARKS = ("?", "\N{FULLWIDTH QUESTION MARK}", "\N{ARABIC QUESTION MARK}")


@dataclass(frozen=True)
class Choice:
    """The agent that routing chose, and the explanation that `run.routed` gives."""

    agent: str
    method: Method
    reason: str


@dataclass(frozen=True)
class Turn:
    """An earlier turn of the session, as routing sees it."""

    agent: str  # The agent that had the conversation when the turn ended.
    input: str
    output: str
    expects_reply: bool = False  # The turn ended in a handoff, or waits for a person.

    @property
    def asked(self) -> bool:
        """Whether the turn ended by asking the user for something."""
        return self.expects_reply or any(mark in self.output[-200:] for mark in _QUESTION_MARKS)


def described(agents: Mapping[str, Agent]) -> dict[str, str]:
    """Return the description of each agent that is routable and has one."""
    return {
        name: agent.description.strip()[:MAX_CHARACTERS]
        for name, agent in sorted(agents.items())
        if agent.routable and agent.description.strip()
    }


@dataclass(frozen=True)
class RoutingInput:
    """A message that needs an agent, with the agents and the recent turns to decide from."""

    input: str
    agents: Mapping[str, Agent]
    default: str | None = None
    turns: Sequence[Turn] = ()  # The latest turns, oldest first.

    @cached_property
    def last(self) -> str | None:
        """The agent that had the conversation last, if it may still be chosen."""
        return self.turns[-1].agent if self.turns and self.turns[-1].agent in self.agents else None

    @cached_property
    def profiles(self) -> dict[str, str]:
        """For each agent, the text with which the message is compared."""
        return {name: f"{spaced(name)}: {it}" for name, it in described(self.agents).items()}

    @cached_property
    def candidates(self) -> dict[str, str]:
        """The agents that may be chosen, with their descriptions.

        The last agent and the default agent are candidates even if they have no description.
        """
        besides = (self.agents[name] for name in (self.last, self.default) if name)
        return {it.name: it.description[:MAX_CHARACTERS] for it in besides} | described(self.agents)

    def match_by_rules(self) -> Choice | None:
        """Choose by keywords alone, or because there is only one candidate."""
        if len(self.candidates) == 1:
            [name] = self.candidates
            return Choice(name, "only", "It is the only agent to choose from.")
        if self.last and not self._words:
            return self._stay()
        if len(self._hits) == 1 and max(self._hits.values()) >= _TELLING_WORDS:
            [name] = self._hits
            return self._unless_owed(name, "words", "Only its description has the message's words.")
        return None

    def by_meaning(self, closeness: Mapping[str, float], margin: float) -> Choice | None:
        """Choose the agent whose embedding is closest to the message's by at least `margin`.

        Keywords must not point to another agent. If they point to this one, half the margin is
        enough.
        """
        if len(closeness) < 2:
            return None
        best, second = sorted(closeness, key=closeness.__getitem__, reverse=True)[:2]
        if self._hits.keys() - {best}:
            return None
        if closeness[best] - closeness[second] < (margin / 2 if self._hits else margin):
            return None
        return self._unless_owed(best, "meaning", "Its description is clearly the closest.")

    def as_follow_up(self, closeness: Mapping[str, float], margin: float) -> Choice | None:
        """Stay with the last agent if the message is short and leans towards no other agent."""
        if not self.last or self._hits.keys() - {self.last}:
            return None
        if len(self._words) > (_REPLY_WORDS if self.turns[-1].asked else _FOLLOW_UP_WORDS):
            return None
        own = closeness.get(self.last, min(closeness.values(), default=0))
        return self._stay() if max(closeness.values(), default=0) - own < margin else None

    def fallback(self, closeness: Mapping[str, float], why: str) -> Choice:
        """Choose the last agent, or else the default agent, or else the best match."""
        if self.last:
            return Choice(self.last, "fallback", f"{why} It answered last in this session.")
        if self.default:
            return Choice(self.default, "fallback", f"{why} It is the default agent.")
        best = max(self.candidates, key=lambda it: (closeness.get(it, 0), self._hits[it]))
        return Choice(best, "fallback", f"{why} It is the best match.")

    def _stay(self) -> Choice:
        assert self.last
        return Choice(self.last, "follow_up", "The message follows on from its last answer.")

    def _unless_owed(self, name: str, method: Method, reason: str) -> Choice | None:
        """Choose `name`, unless another agent has just asked the user a question.

        The reply to that question may well use words from this agent's description.
        """
        owed = self.last not in (None, name) and self.turns[-1].asked
        return None if owed else Choice(name, method, reason)

    @cached_property
    def _words(self) -> set[str]:
        return set(terms(self.input))

    @cached_property
    def _hits(self) -> Counter[str]:
        """For each agent, how many of the message's words are in its description and no other."""
        shared = {name: self._words & set(terms(it)) for name, it in self.profiles.items()}
        holders = Counter(word for words in shared.values() for word in words)
        return Counter(name for name, words in shared.items() for it in words if holders[it] == 1)

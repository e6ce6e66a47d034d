"""Chooses a tool from the intent that the model assigns to a message.

A capable model writes a tool's exact label. A tiny one writes a near miss, such as "time" for
`get_current_time`, and a grammar that forbade that would leave it only noise to choose from. The
model therefore writes freely, and each token that it considered is a vote for the tool that has
that word. This module never reads the message itself.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable

from stepwell_infra.local.model.engine import Token
from stepwell_infra.local.model.prompts import NO_TOOL, gist
from stepwell_infra.local.model.request import Function

ALTERNATIVES = 60
_MIN_LIKELIHOOD = 0.015  # A tool that the model finds less likely than this is not called.
_FILLER = {"the", "and", "for", "get", "you", "with", "this", "that"}
_NONE = ""


def choose(tokens: Iterable[Token], tools: dict[str, Function], must_call: bool) -> str | None:
    owners = _owners(tools)
    votes = dict.fromkeys(tools, 0.0) | {_NONE: _MIN_LIKELIHOOD}
    written, likelihood = "", 1.0
    for token in tokens:
        if written.strip() in tools and not re.match(r"[\w.-]", token.text):
            return written.strip()
        for text, logprob in token.alternatives.items():
            for labels in (owners[stem] for stem in _stems(text)):
                for label in labels:
                    votes[label] += likelihood * math.exp(logprob) / len(labels)
        written += token.text
        likelihood *= math.exp(max(token.alternatives.values(), default=0))
        if not any(label.startswith(written.lstrip(" ")) for label in tools):
            break
    return max(tools if must_call else votes, key=votes.__getitem__) or None


def _owners(tools: dict[str, Function]) -> defaultdict[str, list[str]]:
    """Map each word to the tools that have it in their names, or else in their descriptions."""
    owners: defaultdict[str, list[str]] = defaultdict(list)
    names = {label: label for label in tools}
    descriptions = {label: gist(tool.description or "") for label, tool in tools.items()}
    for texts in (names, {_NONE: NO_TOOL}, descriptions):
        taken = set(owners)
        for label, text in texts.items():
            for stem in _stems(text) - taken:
                owners[stem].append(label)
    return owners


def _stems(text: str) -> set[str]:
    words = (word.lower() for word in re.findall(r"[A-Za-z][a-z]{2,}", text))
    return {word.removesuffix("s")[:5] for word in words if word not in _FILLER}

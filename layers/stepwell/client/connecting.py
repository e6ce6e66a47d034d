"""Chooses the server that a client talks to, and builds the HTTP client for it.

An explicit URL or project comes first, then STEPWELL_URL, then the project that holds the current
folder. The library cannot run a project by itself. The command line's package registers a
`ProjectHost` for that, as `local` in the entry point group `stepwell.hosts`.
"""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from stepwell import plugins
from stepwell.agent import Agent
from stepwell.errors import ProjectError

TIMEOUT = 120  # A paused database can take 90 seconds to wake.

Folder = str | os.PathLike[str]


@dataclass(frozen=True)
class ProjectHost:
    """What a client needs in order to run a project in its own process."""

    # Returns the root of the project at or above a folder, after loading the project's .env.
    open_project: Callable[[Folder | None], Path]
    # Takes a project's root, an optional API key and agents to add. The transport that it returns
    # starts the project at the first request, and stops the project when it is closed.
    transport: Callable[[Path, str | None, Sequence[Agent[Any]]], httpx.AsyncBaseTransport]


def connect(
    url: str | None,
    key: str | None,
    project: Folder | None,
    timeout: float,
    transport: httpx.AsyncBaseTransport | None,
    agents: Sequence[Agent[Any]] = (),
) -> httpx.AsyncClient:
    timeouts = httpx.Timeout(timeout, connect=10)
    if url is not None and project is not None:
        raise ProjectError("Give either a url or a project, not both.")
    hosted = _project_transport(project, key, agents) if url is None else None
    if hosted:
        return httpx.AsyncClient(base_url="http://project", timeout=timeouts, transport=hosted)
    if agents:
        raise ProjectError(
            "A client can add `agents` only to a project that it starts, and this one has a URL. "
            "Name each agent in a file, with `code`, and deploy the project."
        )
    base_url = _base_url(_setting("STEPWELL_URL") if url is None else url)
    headers = _bearer(_setting("STEPWELL_API_KEY") if key is None else key)
    return httpx.AsyncClient(
        base_url=base_url, headers=headers, timeout=timeouts, transport=transport
    )


def _project_transport(
    project: Folder | None, key: str | None, agents: Sequence[Agent[Any]]
) -> httpx.AsyncBaseTransport | None:
    """Return a transport to the project, or None if STEPWELL_URL names a server instead.

    The variable is read twice, because the project's .env may set it.
    """
    if project is None and _setting("STEPWELL_URL"):
        return None
    if "local" not in plugins.names("hosts"):
        raise ProjectError("No project can be started here. Set STEPWELL_URL, or give a url.")
    host: ProjectHost = plugins.load("hosts", "local")
    root = host.open_project(project)
    if project is None and _setting("STEPWELL_URL"):
        return None
    return host.transport(root, None if key is None else _checked(key), agents)


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip()


def _base_url(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        if (parsed := httpx.URL(url.strip())).scheme in ("http", "https") and parsed.host:
            return parsed
    raise ProjectError(
        f"Stepwell's URL must be like https://HOST or http://HOST:PORT, not {url!r}."
    )


def _bearer(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {_checked(key)}"}


def _checked(key: str) -> str:
    if not (key := key.strip()):
        raise ProjectError("There is no API key. Set STEPWELL_API_KEY, or give a key.")
    if not re.fullmatch(r"[ -~]+", key):
        raise ProjectError("The API key has a character that no key has.")
    return key

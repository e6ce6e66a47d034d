"""Reads .mcp.json, in any of the forms that other MCP clients write."""

import json
from pathlib import Path
from typing import Any

from stepwell.errors import ProjectError, nearest
from stepwell.project.config import MAX_CALL_SECONDS, McpServer, check_source
from stepwell.project.validation_errors import validated
from stepwell.project.yaml_files import read_json

FILE = ".mcp.json"
_WRAPPERS = ("mcpServers", "servers")
_TYPES = ("stdio", "local", "sse", "http", "streamable-http", "streamable_http", "streamableHttp")
_TYPE_KEYS = ("type", "transport", "transportType")
_SYNONYMS = {"serverUrl": "url", "httpUrl": "url"}
_IGNORED = {
    *_TYPE_KEYS,
    "alwaysAllow",
    "alwaysLoad",
    "autoApprove",
    "comment",
    "description",
    "dev",
    "disabled",
    "enabled",
    "gallery",
    "icon",
    "name",
    "note",
    "source",
    "title",
    "trust",
    "version",
}


def read_servers(root: Path) -> dict[str, McpServer]:
    if not (root / FILE).exists():
        return {}
    entries = _unwrap(read_json(root, FILE))
    return {
        name: _server(name, entry)
        for name, entry in entries.items()
        if not _is_remark(name) and not _is_disabled(entry)
    }


def with_server(root: Path, name: str, entry: dict[str, Any]) -> str:
    """Return the file's text with one server added and everything else kept."""
    document = (read_json(root, FILE) if (root / FILE).exists() else {}) or {"mcpServers": {}}
    if name in (entries := _unwrap(document)):
        raise ProjectError(f"{FILE}: already has an entry named {name!r}.")
    entries[name] = entry
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def _unwrap(document: dict[str, Any]) -> dict[str, Any]:
    wrappers = [key for key in _WRAPPERS if key in document]
    if len(wrappers) > 1:
        raise ProjectError(f"{FILE}: has both mcpServers and servers. Keep one.")
    entries = document[wrappers[0]] if wrappers else document
    if not isinstance(entries, dict):
        raise ProjectError(f"{FILE}: {wrappers[0]}: should map each server's name to its settings.")
    return entries


def _is_remark(key: str) -> bool:
    return key.startswith(("$", "//", "_comment"))


def _is_disabled(entry: Any) -> bool:
    return isinstance(entry, dict) and (
        entry.get("disabled") is True or entry.get("enabled") is False
    )


def _server(name: str, entry: Any) -> McpServer:
    try:
        check_source(name)
    except ValueError as error:
        raise ProjectError(f"{FILE}: {error}") from None
    if isinstance(entry, dict):
        _check_kind(name, entry)
        entry = _translate(entry)
    return validated(McpServer, entry, FILE, under=[name])


def _check_kind(name: str, entry: dict[str, Any]) -> None:
    if any(isinstance(inner, dict) and {"command", "url"} & set(inner) for inner in _strays(entry)):
        raise ProjectError(f"{FILE}: {name}: unknown key. {nearest(name, _WRAPPERS)}")
    for key in _TYPE_KEYS:
        if entry.get(key, "stdio") not in _TYPES:
            raise ProjectError(
                f"{FILE}: {name}.{key}: {entry[key]!r} is not supported. "
                "Use 'stdio', 'http' or 'sse'."
            )


def _strays(entry: dict[str, Any]) -> list[Any]:
    return [
        value for key, value in entry.items() if key not in {*McpServer.model_fields, *_IGNORED}
    ]


def _translate(entry: dict[str, Any]) -> dict[str, Any]:
    ours = {
        _SYNONYMS.get(key, key): value
        for key, value in entry.items()
        if key not in _IGNORED and not _is_remark(key)
    }
    if any(entry.get(key) == "sse" for key in _TYPE_KEYS):
        ours["type"] = "sse"
    if ours.get("tools") == ["*"]:
        del ours["tools"]
    # Some clients give milliseconds. As seconds, 1,000 or more would be over the limit.
    if isinstance(timeout := ours.get("timeout"), int | float) and timeout >= 1000:
        ours["timeout"] = min(timeout / 1000, MAX_CALL_SECONDS)
    return ours

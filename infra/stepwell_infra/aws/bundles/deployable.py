"""Refuses, at synthesis, the settings that work on a laptop but cannot work on Lambda.

All problems are reported together, each with its fix. No message quotes an address or a value,
since either may be a secret.
"""

import logging
import re
from collections.abc import Iterator
from ipaddress import ip_address
from pathlib import Path, PureWindowsPath
from urllib.parse import urlsplit

from stepwell.errors import ProjectError
from stepwell.project.config import McpServer, Model
from stepwell.project.load import Project
from stepwell.tools.mcp.node import NodeFile, Npx, read_node
from stepwell.tools.mcp.uvx import read_uvx
from stepwell_infra.aws.bundles.sources import project_files

log = logging.getLogger(__name__)

_JAVASCRIPT = ("npm", "pnpm", "pnpx", "yarn", "bun", "bunx", "deno", "tsx", "ts-node")
_SECRET_NAME = re.compile(r"(?i)(key|token|secret|passw(or)?d|authorization|cookie|_pat)$")
_SECRET_VALUE = re.compile(r"(?i)^(bearer|basic) \S|://[^/@\s]*:[^/@\s]+@")


def check_deployable(project: Project) -> None:
    if problems := list(_problems(project)):
        raise ProjectError("\n".join(problems))
    for name, server in project.config.mcp.items():
        for setting in _literal_secrets(server):
            log.warning(
                f"MCP server {name!r}: {setting} looks like a secret, and would be deployed as "
                "plain text. Write ${NAME} in its place, and run `stepwell secrets set NAME`."
            )


def _problems(project: Project) -> Iterator[str]:
    models = {f"agent {name!r}": agent.model for name, agent in project.agents.items()}
    models["routing.model"] = project.config.routing.model
    models |= {f"tenant_agents: {it.name}": it for it in project.config.tenant_agents.models or ()}
    for owner, model in ({"stepwell.yaml": project.config.model} | models).items():
        yield from (f"{owner}: {problem}" for problem in _model_problems(model))
    for fault in _model_problems(project.config.embedding_model):
        yield f"stepwell.yaml: embedding_model: {fault}"
    for name, server in project.config.mcp.items():
        if problem := _server_problem(server, project.root):
            yield f"MCP server {name!r}: {problem}."
    for name, agent in project.config.a2a.items():
        if _is_local(agent.address):
            yield f"a2a.{name}: is on this machine. Give an address that AWS can reach."
    for name, api in project.config.apis.items():
        if _is_local(api.base_url):
            yield f"apis.{name}.base_url: is on this machine. Give one that AWS can reach."


def _model_problems(model: Model | None) -> Iterator[str]:
    if model is None:
        return
    if model.name.startswith("local/"):
        yield (
            f"the model {model.name} runs only on your machine. Name a hosted one, such as "
            "bedrock/…, or name none and get Bedrock's on AWS."
        )
    elif _is_local(model.base_url) or (model.name.startswith("ollama") and not model.base_url):
        yield (
            f"the model {model.name} is served on localhost, which Lambda cannot reach. Give it a "
            "base_url that AWS can reach, or ${NAME} and run `stepwell secrets set NAME`."
        )
    for fallback in model.fallbacks:
        yield from _model_problems(fallback)


def _server_problem(server: McpServer, root: Path) -> str | None:
    if _is_local(server.url):
        return (
            "its url is on localhost, which Lambda cannot reach. Give one that AWS can reach, "
            "or ${NAME} and run `stepwell secrets set NAME`"
        )
    return _command_problem(server.command, server, root) if server.command else None


def _command_problem(command: str, server: McpServer, root: Path) -> str | None:
    program = PureWindowsPath(command.split()[0]).stem.lower()
    if program in ("docker", "podman"):
        return (
            f"{program} needs containers, which Lambda's Python runtime lacks. Host the server "
            "elsewhere and give its `url`, or run its package with `uvx` or `npx`"
        )
    try:
        uvx = read_uvx(command, server.args)
        node = read_node(command, server.args, root=root, cwd=server.cwd or "")
    except ProjectError as error:
        return error.message
    if node:
        return _node_problem(node) or _path_problem("node", server.cwd or "", root)
    if command.split()[0] in ("npx", "node"):
        return f"its command is `{program}` alone. Put the other words under args"
    if program in _JAVASCRIPT:
        return f"this {program} command cannot be deployed. Use `npx PACKAGE` or `node FILE`"
    if uvx:
        is_variable = "${" in " ".join((*uvx.requirements, uvx.script))
        return "its package is installed at deploy. Name it without ${…}" if is_variable else None
    if program in ("uv", "pipx", "poetry"):
        return f"Lambda has no {program}. Use `uvx PACKAGE`, or `python` with your packages"
    return _path_problem(command, server.cwd or "", root)


def _node_problem(node: Npx | NodeFile) -> str | None:
    if isinstance(node, NodeFile):
        is_variable = "${" in str(node.file)
        return "its file is found at deploy. Name it without ${…}" if is_variable else None
    if "${" in f"{node.script} {node.registry}":
        return "its package is installed at deploy. Name its command and registry without ${…}"
    if (node.script or node.packages[0][0]) in ("tsx", "ts-node"):
        return "its file would lack its packages. Use `node FILE`, which also runs TypeScript"
    return None


def _path_problem(command: str, cwd: str, root: Path) -> str | None:
    if "${" in command + cwd:
        return None
    folder = (root / cwd).resolve()
    if Path(cwd).is_absolute() or not folder.is_relative_to(root):
        return "its cwd must be a relative path inside the project"
    if "/" not in command or command.startswith(("/bin/", "/usr/bin/env", "/opt/bin/")):
        return None
    shipped = {file.resolve() for file in project_files(root).values()}
    if Path(command).is_absolute() or (folder / command).resolve() not in shipped:
        return (
            f"{command} is not among the files that are deployed. Use `python`, the script of a "
            "package that the project depends on, or a relative path inside the project"
        )
    return None


def _is_local(url: str | None) -> bool:
    try:
        host = (urlsplit((url or "").strip()).hostname or "").rstrip(".")
        if host in ("localhost", "host.docker.internal") or host.endswith(".localhost"):
            return True
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    except ValueError:
        return False


def _literal_secrets(server: McpServer) -> Iterator[str]:
    for section, values in (("env", server.env), ("headers", server.headers)):
        for name, value in values.items():
            is_secret = _SECRET_NAME.search(name) or _SECRET_VALUE.search(value)
            if is_secret and value and "${" not in value:
                yield f"{section}.{name}"

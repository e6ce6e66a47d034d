"""Installs the project's stdio MCP servers, and checks that their commands exist."""

from collections.abc import Iterable
from importlib.metadata import distributions
from pathlib import Path

from stepwell.errors import ProjectError, nearest
from stepwell.project.load import Project
from stepwell.tools.mcp.uvx import Uvx, read_uvx
from stepwell_infra.aws.bundles.locks import server_lock
from stepwell_infra.aws.bundles.packages import layer
from stepwell_infra.aws.bundles.target import Target

_ON_LAMBDA = ("python", "python3", "sh", "bash")


def install_servers(project: Project, to: Target) -> dict[Path, Path]:
    """Install each `uvx` server. The result maps its place in the project to its packages."""
    installed = {}
    for name, server in project.config.mcp.items():
        if uvx := read_uvx(server.command or "", server.args):
            installed[uvx.folder] = _install(name, uvx, project.root, to)
    return installed


def check_scripts(project: Project, layers: Iterable[Path]) -> None:
    scripts = {name for folder in layers for name in _scripts(folder / "python")}
    for name, server in project.config.mcp.items():
        command = server.command or ""
        is_bare = command and "/" not in command and "${" not in command
        if (
            is_bare
            and command not in (*_ON_LAMBDA, *scripts)
            and not read_uvx(command, server.args)
        ):
            raise ProjectError(
                f"MCP server {name!r}: Lambda has no command {command!r}. If it is a Python "
                "package's, add the package to requirements.txt. If not, host the server "
                "elsewhere and give its `url`."
            )


def _install(name: str, uvx: Uvx, root: Path, to: Target) -> Path:
    try:
        packages = layer("server", server_lock(uvx.requirements, root, to), root, to) / "python"
    except ProjectError as error:
        raise ProjectError(
            f"MCP server {name!r} cannot be installed for {to}:\n{error.message}\n"
            "Choose a version that has wheels, or host the server elsewhere and give its `url`."
        ) from None
    if uvx.script not in ("python", "python3", *(scripts := _scripts(packages))):
        raise ProjectError(
            f"MCP server {name!r}: {uvx.requirements[0]} has no script named {uvx.script!r}. "
            f"Write `uvx --from PACKAGE SCRIPT`. {nearest(uvx.script, scripts)}"
        )
    return packages


def _scripts(packages: Path) -> set[str]:
    return {
        name
        for package in distributions(path=[str(packages)])
        for name in package.entry_points.select(group="console_scripts").names
    }

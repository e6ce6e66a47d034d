"""Installs the project's stdio MCP servers, and checks that their commands exist."""

from collections.abc import Iterable
from importlib.metadata import distributions
from pathlib import Path

from stepwell.errors import ProjectError, nearest
from stepwell.project.load import Project
from stepwell.project.sections.knowledge import FOLDER
from stepwell.tools.mcp.node import RUNTIME, NodeFile, Npx, read_node
from stepwell.tools.mcp.uvx import Uvx, read_uvx
from stepwell_infra.aws.bundles import npm
from stepwell_infra.aws.bundles.locks import server_lock
from stepwell_infra.aws.bundles.packages import layer
from stepwell_infra.aws.bundles.sources import project_files
from stepwell_infra.aws.bundles.target import Target

_ON_LAMBDA = ("python", "python3", "sh", "bash")


def install_servers(project: Project, to: Target) -> dict[Path, Path]:
    """Install the `uvx`, `npx` and `node` servers. The result maps project places to folders."""
    installed = {}
    for name, server in project.config.mcp.items():
        if uvx := read_uvx(server.command or "", server.args):
            installed[uvx.folder] = _install(name, uvx, project.root, to)
        node = read_node(server.command or "", server.args, root=project.root, cwd=server.cwd or "")
        if node:
            installed |= _install_with_node(name, node, project.root, to)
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
            and not read_node(command, server.args, root=project.root, cwd=server.cwd or "")
        ):
            raise ProjectError(
                f"MCP server {name!r}: Lambda has no command {command!r}. If it is a Python "
                "package's, add the package to pyproject.toml or requirements.txt. If not, host "
                "the server elsewhere and give its `url`."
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


def _install_with_node(name: str, node: Npx | NodeFile, root: Path, to: Target) -> dict[Path, Path]:
    try:
        if isinstance(node, Npx):
            installed = {node.folder: npm.install_npx(node, root, to)}
        else:
            installed = _install_for_file(node, root, to)
        runtime = npm.node_runtime(root, to)
    except ProjectError as error:
        raise ProjectError(
            f"MCP server {name!r} cannot be installed for {to}:\n{error.message}"
        ) from None
    for folder in installed.values():
        npm.warn_of_install_scripts(name, folder, to)
    return installed | {RUNTIME: runtime}


def _install_for_file(node: NodeFile, root: Path, to: Target) -> dict[Path, Path]:
    """Install the package that a `node FILE` server belongs to, if it belongs to one."""
    files = {Path(name): file for name, file in project_files(root).items()}
    installed = {}
    is_deployed = node.file in files
    if node.package and node.package / "package.json" in files:
        own = {
            path.relative_to(node.package).as_posix(): file
            for path, file in files.items()
            if path.is_relative_to(node.package) and not path.is_relative_to(FOLDER)
        }
        installed[node.folder] = npm.install_package(own, root, to)
        is_deployed = (installed[node.folder] / node.file.relative_to(node.package)).is_file()
    if not is_deployed:
        raise ProjectError(
            f"{node.file.as_posix()} is not among the files that are deployed. If a build makes "
            "it, run the build before you deploy."
        )
    return installed


def _scripts(packages: Path) -> set[str]:
    return {
        name
        for package in distributions(path=[str(packages)])
        for name in package.entry_points.select(group="console_scripts").names
    }

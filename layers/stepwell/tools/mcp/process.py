"""Resolves a stdio server's command, so that it works both locally and on Lambda.

Lambda has no console scripts, no uvx, no npx and no home folder, so each is substituted there.
"""

import os
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from importlib.metadata import distributions
from pathlib import Path

from stepwell.errors import ProjectError
from stepwell.project.config import McpServer
from stepwell.tools.mcp.node import DEFAULT_COMMAND, RUNTIME, NodeFile, Npx, read_node, without_cmd
from stepwell.tools.mcp.uvx import read_uvx

# A server on Lambda inherits what Python needs to start, and the role's AWS credentials.
_FROM_LAMBDA = (
    "LD_LIBRARY_PATH",
    "LANG",
    "TZ",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
)
_RUN_ENTRY_POINT = (
    "import pkgutil, sys; entry = sys.argv[1]; del sys.argv[:2]; "
    "sys.exit(pkgutil.resolve_name(entry)())"
)


def command_for(server: McpServer, root: Path, cwd: Path) -> tuple[list[str], dict[str, str]]:
    """Return the command line that starts a server, and its environment variables."""
    if not cwd.is_dir():
        raise ProjectError(f"its cwd, {server.cwd!r}, is not a folder")
    if "AWS_LAMBDA_FUNCTION_NAME" in os.environ:
        return _on_lambda(server, root, cwd)
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    env = {"PATH": path, **server.env}
    command, *args = [server.command or "", *server.args]
    if os.name != "nt":
        command, *args = without_cmd(command, args)
    program = _program(command, cwd, env["PATH"])
    if program == sys.executable and "PYTHONPATH" in os.environ:
        env.setdefault("PYTHONPATH", os.environ["PYTHONPATH"])
    return [program, *args], env


def _on_lambda(server: McpServer, root: Path, cwd: Path) -> tuple[list[str], dict[str, str]]:
    command, args = server.command or "", server.args
    packages = [os.path.realpath(entry) for entry in sys.path]
    node = read_node(command, args, root=root, cwd=server.cwd or "")
    if node:
        return _with_node(node, root=root, env=_lambda_environment(server, packages))
    if uvx := read_uvx(command, args):
        command, args, packages = uvx.script, list(uvx.args), [str(root / uvx.folder)]
    env = _lambda_environment(server, packages)
    start = _entry_point(command, packages) or [_program(command, cwd, env["PATH"])]
    return [*start, *args], env


def _with_node(
    node: Npx | NodeFile, *, root: Path, env: dict[str, str]
) -> tuple[list[str], dict[str, str]]:
    """Start what the deploy has installed. npm is not deployed, so nothing is downloaded."""
    runtime, scripts = root / RUNTIME / "bin", root / node.folder / "node_modules" / ".bin"
    env = env | {"PATH": os.pathsep.join([str(runtime), str(scripts), env["PATH"]])}
    if isinstance(node, NodeFile):
        file = root / node.deployed_file
        return [str(runtime / "node"), *node.options, str(file), *node.args], env
    if node.node_options:
        env["NODE_OPTIONS"] = node.node_options
    program = scripts / node.script if node.script else root / node.folder / DEFAULT_COMMAND
    return [str(program), *node.args], env


def _lambda_environment(server: McpServer, packages: Sequence[str]) -> dict[str, str]:
    (home := Path(tempfile.gettempdir(), "stepwell-home")).mkdir(exist_ok=True)
    programs = [str(Path(sys.executable).parent), *(f"{folder}/bin" for folder in packages)]
    env = {name: os.environ[name] for name in _FROM_LAMBDA if name in os.environ}
    env |= {"HOME": str(home), "PATH": os.pathsep.join([*programs, *os.get_exec_path()])}
    own = filter(None, [server.env.get("PYTHONPATH")])
    return env | server.env | {"PYTHONPATH": os.pathsep.join([*own, *packages])}


def _entry_point(script: str, packages: list[str]) -> list[str] | None:
    for package in distributions(path=packages):
        for entry in package.entry_points.select(group="console_scripts", name=script):
            target = f"{entry.module}:{entry.attr}"
            return [sys.executable, "-P", "-c", _RUN_ENTRY_POINT, target, script]
    return None


def _program(command: str, cwd: Path, path: str) -> str:
    if command in ("python", "python3"):
        return sys.executable
    name = str(cwd / Path(command).expanduser()) if "/" in command else command
    if program := shutil.which(name, path=path):
        return program
    advice = "Put its arguments under args" if " " in command else "Install it, or correct the name"
    raise ProjectError(f"the command {command!r} was not found. {advice}")

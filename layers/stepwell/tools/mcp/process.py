"""Resolves a stdio server's command, so that it works both locally and on Lambda.

Lambda has no console scripts, no uvx and no home folder, so each is substituted there.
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
    program = _program(server.command or "", cwd, env["PATH"])
    if program == sys.executable and "PYTHONPATH" in os.environ:
        env.setdefault("PYTHONPATH", os.environ["PYTHONPATH"])
    return [program, *server.args], env


def _on_lambda(server: McpServer, root: Path, cwd: Path) -> tuple[list[str], dict[str, str]]:
    command, args = server.command or "", server.args
    packages = [os.path.realpath(entry) for entry in sys.path]
    if uvx := read_uvx(command, args):
        command, args, packages = uvx.script, list(uvx.args), [str(root / uvx.folder)]
    env = _lambda_environment(server, packages)
    start = _entry_point(command, packages) or [_program(command, cwd, env["PATH"])]
    return [*start, *args], env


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

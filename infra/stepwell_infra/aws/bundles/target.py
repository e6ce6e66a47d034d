"""Installs and compiles for a Lambda runtime, whichever machine the build runs on."""

import logging
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from uv import find_uv_bin

from stepwell.errors import ProjectError

log = logging.getLogger(__name__)

Architecture = Literal["arm64", "x86_64"]
_MACHINES = {"arm64": "aarch64", "x86_64": "x86_64"}


@dataclass(frozen=True)
class Target:
    architecture: Architecture
    python: str
    interpreter: Path | None

    def __repr__(self) -> str:
        return f"{self.architecture} {self.python} bytecode={bool(self.interpreter)}"

    def __str__(self) -> str:
        return f"Lambda (Linux, {self.architecture}, Python {self.python})"

    def pip(self, *arguments: str | Path, cwd: Path, stdin: str) -> str:
        """Run `uv pip` for this target. It takes only wheels, as a build would fit this machine."""
        platform = f"{_MACHINES[self.architecture]}-manylinux_2_34"  # Amazon Linux 2023.
        options = ["--python", sys.executable, "--python-version", self.python]
        options += ["--python-platform", platform, "--only-binary", ":all:"]
        done = run_uv("pip", *arguments, *options, cwd=cwd, stdin=stdin)
        if done.returncode:
            raise ProjectError(done.stderr.strip())
        return done.stdout

    def compile(self, folder: Path, home: str) -> None:
        """Compile bytecode that is not checked against its source, since zips lose file times."""
        if not self.interpreter:
            return
        command: list[str | Path] = [self.interpreter, "-I", "-S", "-m", "compileall", "-qq", "-f"]
        command += ["--invalidation-mode", "unchecked-hash", "-s", folder, "-p", home, folder]
        # Status 1 means that a file is not valid Python. Some packages ship such files as
        # templates.
        if (status := subprocess.run(command, capture_output=True).returncode) not in (0, 1):
            raise ProjectError(f"{self.interpreter} ended with status {status}. Try again.")


@cache
def find_interpreter(python: str) -> Path | None:
    # One of pyenv's shims for a version that is not selected would end uv's search.
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    path = [str(folder) for folder in sorted(pyenv.glob(f"versions/{python}.*/bin"))]
    path += [entry for entry in os.get_exec_path() if Path(entry) != pyenv / "shims"]
    found = run_uv(
        "python", "find", "--no-project", f"cpython@{python}", PATH=os.pathsep.join(path)
    )
    if found.returncode == 0:
        return Path(found.stdout.strip())
    log.warning(
        f"Python {python} is not installed here, so the functions get no bytecode and will start "
        f"seconds slower. Install it with `uv python install {python}`, and deploy again."
    )
    return None


def run_uv(
    *arguments: str | Path, cwd: Path | None = None, stdin: str = "", **variables: str
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [find_uv_bin(), "--color", "never", "--no-python-downloads", *arguments],
        cwd=cwd,
        env=os.environ | variables,
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )

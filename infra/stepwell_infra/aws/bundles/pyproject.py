"""Reads a project's pyproject.toml, and the versions that its lock pins for Lambda's platform."""

import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from packaging.markers import Marker, UndefinedEnvironmentName
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from stepwell.errors import ProjectError
from stepwell_infra.aws.bundles.target import Target

PYPROJECT = "pyproject.toml"
# If a project has several of these, the first is used.
LOCK_FILES = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml")

Table = dict[str, Any]


@dataclass(frozen=True)
class Pin:
    """A locked package. One that does not come from an index has a `url`."""

    name: str
    version: str | None
    hashes: tuple[str, ...] = ()
    url: str | None = None

    def __str__(self) -> str:
        if self.url:
            return f"{self.name} @ {self.url}"
        return " --hash=".join([f"{self.name}=={self.version}", *self.hashes])


class Pyproject:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._table = _read_toml(root / PYPROJECT)
        self._project: Table = self._table.get("project", {})
        self._poetry: Table = self._table.get("tool", {}).get("poetry", {})
        self._uv: Table = self._table.get("tool", {}).get("uv", {})

    @property
    def describes_a_project(self) -> bool:
        """Whether the file does more than configure tools such as ruff."""
        return bool(self._project or self._poetry)

    @property
    def name(self) -> str:
        return canonicalize_name(self._project.get("name") or self._poetry.get("name") or "")

    @property
    def is_package(self) -> bool:
        """Whether `uv sync` or `poetry install` would install the project itself."""
        is_wanted = self._uv.get("package", self._poetry.get("package-mode"))
        return "build-system" in self._table if is_wanted is None else bool(is_wanted)

    @property
    def dependencies(self) -> list[str] | None:
        """The requirements in `[project]`, or None if they are declared in some other way."""
        if "dependencies" in self._project:
            return list(self._project["dependencies"])
        is_dynamic = "dependencies" in self._project.get("dynamic", ())
        return None if is_dynamic or "dependencies" in self._poetry else []

    def poetry_dependencies(self) -> list[str]:
        """Return Poetry's main dependencies without their versions, which its lock supplies."""
        found = []
        for name, value in self._poetry.get("dependencies", {}).items():
            for choice in value if isinstance(value, list) else [value]:
                options = choice if isinstance(choice, dict) else {}
                is_wanted = options.get("platform", "linux") == "linux" and name != "python"
                if is_wanted and not options.get("optional"):
                    marker = f" ; {options['markers']}" if "markers" in options else ""
                    found.append(f"{name}[{','.join(options.get('extras', ()))}]{marker}")
        return found

    @property
    def poetry_indexes(self) -> list[str]:
        return [f"{it['name']}={it['url']}" for it in self._poetry.get("source", ()) if "url" in it]

    @property
    def explicit_indexes(self) -> list[str]:
        """The indexes that uv uses only for the packages that `tool.uv.sources` sends to them."""
        indexes = self._uv.get("index", ())
        return [f"{it['name']}={it['url']}" for it in indexes if it.get("explicit")]

    def check_python(self, to: Target) -> None:
        wanted = self._project.get("requires-python", "")
        try:
            allowed = SpecifierSet(wanted)
        except InvalidSpecifier as error:
            raise ProjectError(f"{PYPROJECT}: requires-python: {error}") from None
        if not any(f"{to.python}.{patch}" in allowed for patch in range(40)):
            raise ProjectError(
                f"{PYPROJECT} requires Python {wanted}, but the functions run {to.python}. Set "
                "aws.python in stepwell.yaml to 3.12, 3.13 or 3.14, or widen requires-python."
            )

    def find_lock(self) -> Path | None:
        """Return the project's own lock, or that of the uv workspace that it is a member of."""
        for name in LOCK_FILES:
            if (self.root / name).is_file():
                return self.root / name
        for folder in self.root.parents:
            if (folder / "uv.lock").is_file():
                members = _read_toml(folder / "uv.lock").get("manifest", {}).get("members", ())
                return folder / "uv.lock" if self.name in members else None
        return None


def read_pins(lock: Path, to: Target) -> dict[str, Pin]:
    """Return a lock's packages by name. Of several versions, the one for the target is taken."""
    table = _read_toml(lock)
    pins: dict[str, Pin] = {}
    try:
        for package in table.get("packages" if lock.name == "pylock.toml" else "package", ()):
            pin = Pin(
                name=canonicalize_name(package["name"]),
                version=package.get("version"),
                hashes=tuple(_hashes(package)),
                url=_url(package, folder=lock.parent),
            )
            if pin.name not in pins or _applies(package, to):
                pins[pin.name] = pin
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ProjectError(f"{lock.name} is damaged ({error!r}). Lock the project again.") from None
    return pins


def _hashes(package: Table) -> Iterator[str]:
    for file in (*package.get("wheels", ()), *package.get("files", ())):
        if "hash" in file:
            yield file["hash"]
        elif "sha256" in file.get("hashes", ()):
            yield f"sha256:{file['hashes']['sha256']}"


def _url(package: Table, *, folder: Path) -> str | None:
    """Return the commit or file that a package is locked to, in the words of each format.

    uv finds its own folders and files through `tool.uv.sources`, so they need no address here.
    """
    match package:
        case {"source": {"git": str(address)}}:
            parts = urlsplit(address)
            options = dict(it.partition("=")[::2] for it in parts.query.split("&"))
            repository = parts._replace(query="", fragment="").geturl()
            return _git(repository, commit=parts.fragment, inside=options.get("subdirectory"))
        case {"source": {"type": "git", "url": url, "resolved_reference": commit} as source}:
            return _git(url, commit=commit, inside=source.get("subdirectory"))
        case {"vcs": {"type": "git", "url": url, "commit-id": commit} as source}:
            return _git(url, commit=commit, inside=source.get("subdirectory"))
        case {"git": url, "revision": commit}:
            return _git(url, commit=commit, inside=package.get("subdirectory"))
        case {"source": {"type": "directory" | "file", "url": str(path)}}:
            return (folder / path).resolve().as_uri()
        case {"source": {"type": "url", "url": str(url)}}:
            return url
    return None


def _git(repository: str, *, commit: str, inside: str | None) -> str:
    if "://" not in repository:  # This is the short form, git@host:path.
        repository = f"ssh://{repository.replace(':', '/', 1)}"
    return f"git+{repository}@{commit}" + (f"#subdirectory={inside}" if inside else "")


def _applies(package: Table, to: Target) -> bool:
    markers = package.get("resolution-markers") or package.get("marker") or package.get("markers")
    if isinstance(markers, dict):  # Poetry gives one for each group.
        markers = markers.get("main")
    choices: Sequence[str] = [markers] if isinstance(markers, str) else markers or ()
    environment = {
        "implementation_name": "cpython",
        "os_name": "posix",
        "platform_machine": "aarch64" if to.architecture == "arm64" else "x86_64",
        "platform_python_implementation": "CPython",
        "platform_system": "Linux",
        "python_full_version": f"{to.python}.0",
        "python_version": to.python,
        "sys_platform": "linux",
    }
    try:
        return any(Marker(it).evaluate(environment) for it in choices)
    except (KeyError, UndefinedEnvironmentName):  # The marker asks for an extra or a group.
        return False


def _read_toml(file: Path) -> Table:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ProjectError(f"{file.name} is not UTF-8, which TOML requires. Save it so.") from None
    except tomllib.TOMLDecodeError as error:
        raise ProjectError(f"{file.name} is not valid TOML: {error}") from None

"""Installs a project's dependencies, and its own package, for `toolbox`.

The toolbox needs packages too, and a project's lock seldom has the versions of Stepwell's layers.
The project's versions win, as they do on its author's machine, within the ranges that Stepwell
declares. The toolbox then gets a layer of its own in place of the shared ones.
"""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import distributions, requires
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from stepwell.errors import ProjectError
from stepwell_infra.aws.bundles.cache import digests
from stepwell_infra.aws.bundles.locks import (
    LOCKS,
    MCP,
    layer_lock,
    project_lock,
    requirement_files,
    resolve,
    separate_sources,
    versions,
    with_older_mcp,
    without,
)
from stepwell_infra.aws.bundles.packages import layer, source_folder, source_layer
from stepwell_infra.aws.bundles.pyproject import LOCK_FILES, PYPROJECT, Pyproject, read_pins
from stepwell_infra.aws.bundles.sizes import files_in
from stepwell_infra.aws.bundles.target import Target

log = logging.getLogger(__name__)

REQUIREMENTS = "requirements.txt"
_SHARED = ("core", "mcp")
_ONLY_FOR_STEP = ("python-dateutil",)  # core.in holds it back for litellm.


@dataclass(frozen=True)
class Dependencies:
    """`own` are the project's layers. `base`, if there is one, replaces all the shared layers."""

    own: tuple[Path, ...] = ()
    base: Path | None = None


def install_dependencies(root: Path, files: Mapping[str, Path], to: Target) -> Dependencies:
    pyproject = Pyproject(root) if PYPROJECT in files else None
    if pyproject and not pyproject.describes_a_project:
        pyproject = None
    if REQUIREMENTS in files:
        return _from_requirements(root, files, pyproject, to)
    if pyproject:
        return _from_pyproject(pyproject, files, to)
    for name in files.keys() & set(LOCK_FILES):
        log.warning(f"{name} is not used, as no {PYPROJECT} says which of its packages you need.")
    return Dependencies()


def _from_requirements(
    root: Path, files: Mapping[str, Path], pyproject: Pyproject | None, to: Target
) -> Dependencies:
    """Keep the shared layers if their versions will do, since the deploy is then smaller."""
    wanted = [f"-r {REQUIREMENTS}"]
    try:
        lock = project_lock(root, files, REQUIREMENTS, [_SHARED], to)
    except ProjectError:
        return _Resolver(root, files, to, source=REQUIREMENTS).install(wanted)
    wheels, sources = separate_sources(lock)
    if pyproject and root in [source_folder(it, root) for it in sources]:
        return _Resolver(root, files, to, source=REQUIREMENTS, pyproject=pyproject).install(wanted)
    if pyproject:
        _warn_of_ignored_dependencies(pyproject, deployed=lock)
    layers = [layer("requirements", wheels, root, to), source_layer(sources, root, to)]
    return Dependencies(own=_not_empty(layers))


def _warn_of_ignored_dependencies(pyproject: Pyproject, *, deployed: str) -> None:
    declared = {
        canonicalize_name(re.split(r"[^\w.-]", it.strip())[0])
        for it in pyproject.dependencies or ()
    }
    missing = declared - {"stepwell", *versions(deployed), *versions(_shared_lock())}
    if missing:
        log.warning(
            f"{', '.join(sorted(missing))} from {PYPROJECT} will not be deployed, because "
            f"{REQUIREMENTS} is used in its place. Delete {REQUIREMENTS}, or add the line `-e .`."
        )


def _from_pyproject(pyproject: Pyproject, files: Mapping[str, Path], to: Target) -> Dependencies:
    root = pyproject.root
    pyproject.check_python(to)
    resolver = _Resolver(root, files, to, source=PYPROJECT, pyproject=pyproject)
    itself = ["."] if pyproject.is_package else []
    if pyproject.dependencies is not None:
        # uv reads the file itself, and so applies `tool.uv.sources`.
        return resolver.install([], inputs=[PYPROJECT], sources=itself)
    if itself:
        [package] = distributions(path=[str(source_layer(itself, root, to) / "python")])
        return resolver.install(package.requires or [], sources=itself)
    if not pyproject.find_lock():
        raise ProjectError(
            f"{PYPROJECT} has no `project.dependencies`, and no lock. Run `poetry lock`, or list "
            "the dependencies there."
        )
    return resolver.install(pyproject.poetry_dependencies())


class _Resolver:
    """Resolves the project's requirements, and then those of the toolbox to fit them."""

    def __init__(
        self,
        root: Path,
        files: Mapping[str, Path],
        to: Target,
        *,
        source: str,
        pyproject: Pyproject | None = None,
    ) -> None:
        self._root, self._files, self._to, self._source = root, files, to, source
        self._pyproject = pyproject
        self._lock = pyproject.find_lock() if pyproject else None
        self._pins = read_pins(self._lock, to) if self._lock else {}

    def install(
        self, wanted: Sequence[str], *, inputs: Sequence[str] = (), sources: Sequence[str] = ()
    ) -> Dependencies:
        """Install requirements, those of the files in `inputs`, and `sources` by themselves."""
        # The plug-ins' layer is built for the shared layers, so the toolbox installs them again.
        plugins = ["-r plugins.txt"] if "plugins.txt" in self._files else []
        locked = [pin for pin in self._pins.values() if pin.version and not pin.url]
        resolved = self._resolve(
            [*wanted, *plugins],
            inputs=inputs,
            constraints=with_older_mcp(_supported_ranges()),
            preferred="".join(f"{pin}\n" for pin in locked),
        )
        wheels, built = separate_sources(resolved)
        options = "".join(f"{line}\n" for line in wheels.splitlines() if line.startswith("--"))
        chosen = without(wheels, options)
        base = self._resolve_toolbox(chosen, options=options)
        self._warn_of_changes(versions(chosen), base=versions(base))
        is_shared = not plugins and versions(base).items() <= versions(_shared_lock()).items()
        own = [
            self._layer("requirements", options + without(chosen, base)),
            source_layer([*sources, *built], self._root, self._to),
        ]
        return Dependencies(
            own=_not_empty(own), base=None if is_shared else self._layer("toolbox", base)
        )

    def _resolve_toolbox(self, chosen: str, *, options: str) -> str:
        """Lock what the toolbox needs around the project's versions, moving those if it must."""
        needs, ranges = [options, *_toolbox_needs()], _supported_ranges()
        preferred = chosen + without(_shared_lock(), chosen)
        kept = "".join(
            f"{name}=={version}\n" for name, version in versions(chosen).items() if name not in MCP
        )
        try:
            return self._resolve(needs, constraints=ranges + kept, preferred=preferred)
        except ProjectError:
            return self._resolve(needs, constraints=ranges, preferred=preferred)

    def _resolve(
        self, wanted: Sequence[str], *, constraints: str, preferred: str, inputs: Sequence[str] = ()
    ) -> str:
        read = requirement_files(self._files) | ({"lock": self._lock} if self._lock else {})
        indexes = self._pyproject.poetry_indexes if self._pyproject else []
        try:
            return resolve(
                "\n".join(wanted),
                root=self._root,
                to=self._to,
                contents=digests(read),
                constraints=constraints,
                overrides="".join(f"{pin}\n" for pin in self._pins.values() if pin.url),
                preferred=preferred,
                arguments=[*inputs, *(f"--index={index}" for index in indexes)],
            )
        except ProjectError as error:
            raise ProjectError(
                f"{self._source} cannot be installed for {self._to}:\n{error.message}\n"
                "List only what your code imports. Where a version conflicts with one that "
                "Stepwell needs, loosen your pin, or overrule a package's with "
                f"`tool.uv.override-dependencies` in {PYPROJECT}. Where a package has no wheel, "
                "choose a version that has, or try the other `aws.architecture`."
            ) from None

    def _layer(self, name: str, lock: str) -> Path:
        project = self._pyproject
        indexes = [*project.explicit_indexes, *project.poetry_indexes] if project else []
        # Any index may supply a package, since its hashes say which files will do.
        options = [f"--index={index}" for index in indexes]
        options += ["--index-strategy=unsafe-first-match"] if indexes else []
        return layer(name, lock, self._root, self._to, options=options)

    def _warn_of_changes(self, chosen: Mapping[str, str], *, base: Mapping[str, str]) -> None:
        expected = {name: pin.version for name, pin in self._pins.items()} if self._lock else chosen
        deployed = {name: base.get(name, version) for name, version in sorted(chosen.items())}
        changes = [
            f"{name} {version} (not {expected.get(name) or 'locked'})"
            for name, version in deployed.items()
            if expected.get(name) != version
        ]
        if changes:
            source = self._lock.name if self._lock else self._source
            log.warning(
                f"The toolbox gets other versions than {source} gives: {', '.join(changes)}. A "
                "version is passed over if Stepwell does not support it, if it has no wheel for "
                f"{self._to}, or if its lock is out of date."
            )


def _shared_lock() -> str:
    return "".join(map(layer_lock, _SHARED))


def _toolbox_needs() -> list[str]:
    """Return the names of the packages that the shared layers ask for."""
    lines = [line for name in _SHARED for line in (LOCKS / f"{name}.in").read_text().splitlines()]
    names = [re.split(r"[^\w.-]", line)[0] for line in lines if line[:1].isalpha()]
    return [name for name in names if name not in _ONLY_FOR_STEP]


def _supported_ranges() -> str:
    """Return the versions that Stepwell declares for the packages of the shared layers."""
    shared = versions(_shared_lock())
    declared = map(Requirement, requires("stepwell") or ())
    return "".join(
        f"{it.name}{it.specifier}\n" for it in declared if canonicalize_name(it.name) in shared
    )


def _not_empty(layers: Sequence[Path]) -> tuple[Path, ...]:
    """Lambda refuses an empty layer."""
    return tuple(folder for folder in layers if any(files_in(folder)))

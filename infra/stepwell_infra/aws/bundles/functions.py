"""Builds each function's code and layers, with only the packages that the function imports."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from shutil import copy, copytree

from stepwell.errors import ProjectError
from stepwell.models import table
from stepwell.models.capabilities import needs_litellm
from stepwell.project.load import Project
from stepwell.project.models import NamedModel, deployed_models
from stepwell.project.sections.knowledge import FOLDER
from stepwell_functions.aws.overflow import MANIFEST, PACKAGES, PROJECT
from stepwell_infra.aws.bundles.archives import manifest, zip_folder
from stepwell_infra.aws.bundles.cache import cached, digests
from stepwell_infra.aws.bundles.dependencies import install_dependencies
from stepwell_infra.aws.bundles.deployable import check_deployable
from stepwell_infra.aws.bundles.imports import Bundle, check_handlers, check_project
from stepwell_infra.aws.bundles.locks import layer_lock, project_lock
from stepwell_infra.aws.bundles.packages import layer
from stepwell_infra.aws.bundles.servers import check_scripts, install_servers
from stepwell_infra.aws.bundles.sizes import (
    LIMIT,
    MB,
    check_size,
    files_in,
    folder_bytes,
    weigh,
    what_to_move,
)
from stepwell_infra.aws.bundles.sources import platform_files, project_files
from stepwell_infra.aws.bundles.target import Architecture, Target, find_interpreter

LAYERS: dict[str, tuple[str, ...]] = {
    "api": ("core", "database", "mcp", "api"),
    "websocket": ("core", "database", "mcp"),
    "route": ("core", "database", "documents"),
    # `step` has no aiohttp. With one run at a time, it would not repay the time to import it.
    "step": ("core", "database"),
    "tool": ("core", "database", "web", "mcp"),
    "toolbox": ("core", "mcp"),
    "sandbox": ("sandbox",),
    "trigger": ("core", "database"),
    "upkeep": ("core", "database", "mcp", "documents"),
    "migrate": ("core", "database", "mcp"),
}
STEP_WITH_LITELLM = ("core", "database", "litellm")
WITH_PROJECT = ("step", "toolbox", "migrate")
WITH_PLUGINS = ("step", "tool", "toolbox", "upkeep", "migrate")
_SPARE = 1 * MB  # This much of `toolbox` is kept free for the list of its archives.

# With litellm, `step` is near Lambda's size limit. These folders belong to litellm's proxy server.
# They hold only bytecode and web assets, so any module can still be imported.
_UNUSED_IN_LITELLM = (
    "litellm/proxy/swagger",
    "litellm/proxy/_experimental/**/__pycache__",
    "litellm/proxy/guardrails/**/__pycache__",
    "litellm/proxy/*_endpoints/**/__pycache__",
)

# Lambda Web Adapter runs this script in place of Lambda's bootstrap, so the script must put the
# layers on the path.
_RUN_API = b"""#!/bin/sh
export PYTHONPATH="${0%/*}:/opt/python${PYTHONPATH:+:$PYTHONPATH}"
exec python -m stepwell_functions.api
"""


@dataclass(frozen=True)
class Bundles:
    functions: Mapping[str, Bundle]


def build(
    project: Project, *, architecture: Architecture = "arm64", python: str = "3.13"
) -> Bundles:
    check_deployable(project)
    to = _target(architecture, python)
    files = project_files(project.root)
    names = layer_names(project)
    dependencies = install_dependencies(project.root, files, to)
    plugins = _own_layers(project.root, files, "plugins.txt", [names[f] for f in WITH_PLUGINS], to)
    check_scripts(project, dependencies.own)
    servers = install_servers(project, to)
    shared = shared_layers(sorted(set().union(*names.values())), project.root, to)
    layers = {function: tuple(shared[name] for name in names[function]) for function in names}
    platform = _platform(to)
    code = dict.fromkeys(LAYERS, platform) | {"sandbox": _sandbox(to)}
    # The handlers are checked without the project, so that its edits do not repeat the check.
    check_handlers({name: Bundle(code[name], layers[name]) for name in LAYERS}, to)
    layers |= {name: layers[name] + plugins for name in WITH_PLUGINS}
    if dependencies.base:
        layers["toolbox"] = (dependencies.base,)
        check_handlers({"toolbox": Bundle(platform, layers["toolbox"])}, to)
    _check_sizes(platform, layers, files)
    for name in ("step", "migrate"):
        code[name] = _with_project(platform, _shipped_to(name, files), {})
    bundles = {name: Bundle(code[name], layers[name]) for name in LAYERS}
    bundles["toolbox"] = toolbox_bundle(
        bundles["toolbox"],
        own=dependencies.own,
        files=_shipped_to("toolbox", files),
        servers=servers,
    )
    check_project(project, bundles, to)
    return Bundles(bundles)


def layer_names(project: Project) -> dict[str, tuple[str, ...]]:
    """Return each function's layers. `step` has litellm only if one of the models needs it."""
    if project.aws.litellm or any(map(_needs_litellm, deployed_models(project))):
        return LAYERS | {"step": STEP_WITH_LITELLM}
    return LAYERS


def _needs_litellm(named: NamedModel) -> bool:
    match named.use:
        case "chat" | "embedding":
            return needs_litellm(named.model, use=named.use)
        case _:
            return True


def _shipped_to(function: str, files: Mapping[str, Path]) -> Mapping[str, Path]:
    """Select a function's project files. Only `migrate`, which uploads them, gets documents."""
    if function == "migrate":
        return files
    wanted = files if function in WITH_PROJECT else {}
    return {name: file for name, file in wanted.items() if not name.startswith(f"{FOLDER}/")}


def _target(architecture: Architecture, python: str) -> Target:
    if python not in ("3.12", "3.13", "3.14"):
        raise ProjectError(f"aws.python: {python} is not supported. Use 3.12, 3.13 or 3.14.")
    return Target(architecture, python, find_interpreter(python))


def shared_layers(names: Sequence[str], root: Path, to: Target) -> dict[str, Path]:
    def install(name: str) -> Path:
        if name != "litellm":
            return layer(name, layer_lock(name), root, to)
        # litellm consults the model table too, and must read the same one as Stepwell.
        same_table = {table.FILE_IN_LITELLM: table.source()}
        return layer(
            name, layer_lock(name), root, to, replacements=same_table, unwanted=_UNUSED_IN_LITELLM
        )

    with ThreadPoolExecutor() as pool:
        return dict(zip(names, pool.map(install, names), strict=True))


def _own_layers(
    root: Path, files: Mapping[str, Path], name: str, beside: Sequence[Sequence[str]], to: Target
) -> tuple[Path, ...]:
    """Build the layer for a requirements file. An empty one is omitted, as Lambda refuses it."""
    if name not in files:
        return ()
    lock = project_lock(root, files, name, beside, to)
    folder = layer(name.removesuffix(".txt"), lock, root, to)
    return (folder,) if any(files_in(folder)) else ()


def _platform(to: Target) -> Path:
    files = platform_files()

    def fill(folder: Path) -> None:
        _copy(files, folder)
        table.export(folder / "stepwell" / "models" / table.DEPLOYED.name)
        (folder / "run.sh").write_bytes(_RUN_API)
        (folder / "run.sh").chmod(0o755)
        to.compile(folder, "/var/task")

    return cached("code", (digests({**files, "model table": table.source()}), to), fill)


def _sandbox(to: Target) -> Path:
    """Bundle only the sandbox's handler, so that untrusted code has nothing else to read."""
    names = ("stepwell_functions/__init__.py", "stepwell_functions/sandbox.py")
    files = {name: file for name, file in platform_files().items() if name in names}

    def fill(folder: Path) -> None:
        _copy(files, folder)
        to.compile(folder, "/var/task")

    return cached("code", (digests(files), to), fill)


def _with_project(
    platform: Path,
    files: Mapping[str, Path],
    servers: Mapping[Path, Path],
    archives: str | None = None,
) -> Path:
    """Add the project to the platform's code. It gets no bytecode, as it is read from source."""

    def fill(folder: Path) -> None:
        copytree(platform, folder, dirs_exist_ok=True)
        _copy(files, folder / "project")
        for place, packages in servers.items():
            copytree(packages, folder / "project" / place)
        if archives:
            (folder / MANIFEST).write_text(archives)

    return cached("code", (platform, digests(files), sorted(servers.items()), archives), fill)


def toolbox_bundle(
    base: Bundle, *, own: Sequence[Path], files: Mapping[str, Path], servers: Mapping[Path, Path]
) -> Bundle:
    """Add the project's packages, files and servers to the toolbox, as far as they fit.

    The rest is loaded from the bucket. The packages stay together, since their native libraries
    find each other by relative paths. So do the project and the servers that are inside its folder.
    """
    packages = sum(map(folder_bytes, own))
    project = weigh(files.items()).total() + sum(map(folder_bytes, servers.values()))
    room = LIMIT - _SPARE - sum(map(folder_bytes, (base.code, *base.layers)))
    moved = what_to_move({PACKAGES: packages, PROJECT: project}, room=room)
    overflow = []
    if PACKAGES in moved:
        overflow += [zip_folder(folder / "python", place=PACKAGES) for folder in own]
        own = ()
    if PROJECT in moved:
        overflow.append(zip_folder(_project_alone(files), place=PROJECT))
        overflow += [
            zip_folder(folder, place=f"{PROJECT}/{place.as_posix()}")
            for place, folder in sorted(servers.items())
        ]
        files, servers = {}, {}
    code = _with_project(base.code, files, servers, manifest(overflow) if overflow else None)
    return Bundle(code, (*base.layers, *own), tuple(overflow))


def _project_alone(files: Mapping[str, Path]) -> Path:
    return cached("project", digests(files), lambda folder: _copy(files, folder))


def _copy(files: Mapping[str, Path], folder: Path) -> None:
    for name, file in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        copy(file, folder / name)


def _check_sizes(
    platform: Path,
    layers: Mapping[str, tuple[Path, ...]],
    files: Mapping[str, Path],
) -> None:
    """Check sizes before the project is copied, since a stray folder in it may be huge."""
    folders = {platform}.union(*layers.values())
    sizes = {folder: weigh(files_in(folder)) for folder in folders}
    for name, own in layers.items():
        parts = (platform, *own)
        shipped = {} if name == "toolbox" else _shipped_to(name, files)
        start = weigh((f"project/{path}", it) for path, it in shipped.items())
        check_size(name, sum((sizes[part] for part in parts), start))

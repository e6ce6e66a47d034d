"""Fetches Node, and installs npm packages, for Lambda and not for the machine that builds.

No package's code runs here, because an install script would build for this machine. The results
hold no symbolic links, which a zip may not keep.
"""

import base64
import hashlib
import json
import logging
import re
import shlex
import shutil
import subprocess
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from stepwell.errors import ProjectError, nearest
from stepwell.tools.mcp.node import DEFAULT_COMMAND, Npx
from stepwell_infra.aws.bundles.cache import cached, digests
from stepwell_infra.aws.bundles.target import Target

log = logging.getLogger(__name__)

# These are the `node-linux-CPU` packages, with the hashes that `npm view` gives as dist.integrity.
# Before changing the version, check with `readelf -d -V` that the binaries need only what Lambda's
# image has: glibc 2.34, libstdc++ and libgcc. Node 25 and later need libatomic, which it lacks.
NODE_VERSION = "24.24.0"
_NODE_SHA512 = {
    "arm64": "pxQg6NSyNSbDkc/kp1M+AiVWL5piml+GwA7qVlho/cwd"
    "J/7EHbxWGlyM4rnaDtsSN6opRIRQb3mt0tzoslDotQ==",
    "x64": "xYN4A7XAcYxmqIBttSk7fqc+bJzsZoID7vOkRt0Q15P2"
    "1Sjc9NdoOQWk94YYs8LQNaCUhN7P0Kz0quC7Q6+/TA==",
}
_CPUS = {"arm64": "arm64", "x86_64": "x64"}
_ELF_MACHINES = {"arm64": b"\xb7\x00", "x86_64": b"\x3e\x00"}

# These override the user's npm settings. With `--force`, npm does not hold a package's `os`, `cpu`
# and `engines` against this machine, and `_check_packages` compares the first two with Lambda's.
_OPTIONS = (
    *("--ignore-scripts", "--allow-git=none", "--force", "--global=false", "--include=optional"),
    *("--package-lock", "--lockfile-version=3", "--install-strategy=hoisted", "--bin-links"),
    *("--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error", "--color=false"),
)
_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall")
_BUILDS_NATIVE_CODE = re.compile(r"node-gyp|node-pre-gyp|prebuild-install|cmake-js")
# The install scripts of these common packages only print a message.
_ONLY_PRINT = ("core-js", "core-js-pure", "es5-ext", "protobufjs")


def node_runtime(root: Path, to: Target) -> Path:
    """Return a folder that holds `bin/node`."""
    cpu = _CPUS[to.architecture]
    package = f"node-linux-{cpu}@{NODE_VERSION}"

    def fill(folder: Path) -> None:
        with _workspace(root, files={}) as scratch:
            _npm("pack", package, cwd=scratch)
            [tarball] = scratch.glob("*.tgz")
            digest = base64.b64encode(hashlib.sha512(tarball.read_bytes()).digest()).decode()
            if digest != _NODE_SHA512[cpu]:
                raise ProjectError(
                    f"{package} does not have the hash that Stepwell pins. Check npm's registry."
                )
            (folder / "bin").mkdir()
            with tarfile.open(tarball) as archive:
                for name in ("bin/node", "LICENSE"):
                    content = archive.extractfile(f"package/{name}")
                    assert content is not None
                    (folder / name).write_bytes(content.read())
            (folder / "bin" / "node").chmod(0o755)

    return cached("node", package, fill)


def install_npx(npx: Npx, root: Path, to: Target) -> Path:
    """Return a folder with the packages in `node_modules`, and a script for the default command."""
    manifest = json.dumps({"name": "server", "dependencies": dict(npx.packages)})
    options = [f"--registry={npx.registry}"] if npx.registry else []
    lock = _lock(manifest, options=options, root=root)

    def fill(folder: Path) -> None:
        _install(folder, manifest=manifest, lock=lock, options=options, root=root, to=to)
        if npx.script is None:
            script = _default_script(folder / "node_modules" / npx.packages[0][0])
            _write_script(folder / DEFAULT_COMMAND, runs=f"node_modules/.bin/{script}")

    folder = cached("server", (lock, npx.script is None, to.architecture), fill)
    scripts = [file.name for file in folder.glob("node_modules/.bin/*")]
    if npx.script is not None and npx.script not in scripts:
        raise ProjectError(
            f"Its packages have no command named {npx.script!r}. {nearest(npx.script, scripts)}"
        )
    return folder


def install_package(files: Mapping[str, Path], root: Path, to: Target) -> Path:
    """Return a copy of a package of the project's own, with its dependencies installed."""
    declared = _read_manifest(files["package.json"])
    # npm links workspaces and `file:` dependencies to folders that the copy would not have.
    if "workspaces" in declared:
        raise ProjectError("Its package.json has workspaces. Give the server one of its own.")
    manifest = json.dumps(declared)
    if "package-lock.json" in files:
        lock = files["package-lock.json"].read_text(encoding="utf-8")
    else:
        lock = _lock(manifest, options=[], root=root)

    def fill(folder: Path) -> None:
        _install(folder, manifest=manifest, lock=lock, options=[], root=root, to=to)
        for name, file in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder / name)

    return cached("server", (lock, digests(files), to.architecture), fill)


def warn_of_install_scripts(server: str, folder: Path, to: Target) -> None:
    """Name each package whose install script may have had something to do."""
    packages = dict(_packages(folder))
    native = {it.get("name") for it in packages.values() if "os" in it or "cpu" in it}
    for path, manifest in packages.items():
        # Packages such as esbuild get their binary from an optional dependency.
        is_prebuilt = not native.isdisjoint(manifest.get("optionalDependencies") or ())
        if (
            _install_script(path, manifest)
            and manifest.get("name") not in _ONLY_PRINT
            and not (is_prebuilt or _has_native_module(path, to))
        ):
            log.warning(
                f"MCP server {server!r}: {_label(manifest)} has an install script, which a deploy "
                "does not run. If the server needs what the script downloads or builds, such as "
                "a browser, host the server elsewhere and give its `url`."
            )


def _lock(manifest: str, *, options: list[str], root: Path) -> str:
    """Resolve dependencies. The result is cached, so a new release changes no existing build."""

    def fill(folder: Path) -> None:
        with _workspace(root, files={"package.json": manifest}) as scratch:
            _npm("install", "--package-lock-only", *options, cwd=scratch)
            shutil.copy(scratch / "package-lock.json", folder)

    settings = digests({file.name: file for file in root.glob(".npmrc")})
    folder = cached("lock", (manifest, options, settings), fill)
    return (folder / "package-lock.json").read_text(encoding="utf-8")


def _install(
    folder: Path, *, manifest: str, lock: str, options: list[str], root: Path, to: Target
) -> None:
    _check_sources(lock)
    platform = ["--os=linux", f"--cpu={_CPUS[to.architecture]}", "--libc=glibc"]
    with _workspace(root, files={"package.json": manifest, "package-lock.json": lock}) as scratch:
        version = _npm("--version", cwd=scratch).strip()
        if [int(part) for part in version.split(".")[:2]] < [10, 3]:
            raise ProjectError(f"npm {version} cannot install for Lambda. Use npm 10.3 or later.")
        _npm("ci", "--omit=dev", *platform, *options, cwd=scratch)
        (scratch / "node_modules").mkdir(exist_ok=True)
        # npm's record of the installation names the registry.
        (scratch / "node_modules" / ".package-lock.json").unlink(missing_ok=True)
        _check_packages(scratch, locked=json.loads(lock).get("packages", {}), to=to)
        _replace_links(scratch)
        shutil.move(scratch / "node_modules", folder)


def _check_sources(lock: str) -> None:
    try:
        packages = json.loads(lock).get("packages", {})
    except ValueError as error:
        raise ProjectError(f"Its package-lock.json is not valid JSON: {error}") from None
    for path, entry in packages.items():
        is_elsewhere = entry.get("link") or entry.get("resolved", "").startswith(("git", "file:"))
        if is_elsewhere and not entry.get("dev"):
            raise ProjectError(
                f"{path.rpartition('node_modules/')[2]} comes from git or from a local path. "
                "Only a registry's packages can be deployed."
            )


def _check_packages(folder: Path, *, locked: Mapping[str, Any], to: Target) -> None:
    """Refuse a package that cannot work on Lambda. Remove it if it is optional, as npm would."""
    for path, manifest in list(_packages(folder)):
        problem = _problem(path, manifest, to) if path.is_dir() else None
        if problem and locked.get(path.relative_to(folder).as_posix(), {}).get("optional"):
            shutil.rmtree(path)
        elif problem:
            raise ProjectError(
                f"{_label(manifest)} {problem}. Choose another version or the other "
                "`aws.architecture`, or host the server elsewhere and give its `url`."
            )


def _problem(path: Path, manifest: Mapping[str, Any], to: Target) -> str | None:
    for field, ours in {"os": "linux", "cpu": _CPUS[to.architecture], "libc": "glibc"}.items():
        declared = manifest.get(field) or []
        values = [declared] if isinstance(declared, str) else declared
        allowed = {value for value in values if not value.startswith("!")}
        if f"!{ours}" in values or (allowed and allowed.isdisjoint({ours, "any"})):
            return f"does not support the {field} {ours}"
    if _BUILDS_NATIVE_CODE.search(_install_script(path, manifest)):
        dependencies = manifest.get("optionalDependencies") or ()
        homes = [path, *(_modules_folder(path) / name for name in dependencies)]
        if not any(_has_native_module(home, to) for home in homes):
            return "gets its native code from an install script, which a deploy does not run"
    return None


def _install_script(path: Path, manifest: Mapping[str, Any]) -> str:
    """Return the commands that npm would run. A binding.gyp implies one."""
    scripts = manifest.get("scripts") or {}
    commands = " ".join(scripts[name] for name in _INSTALL_SCRIPTS if scripts.get(name))
    is_implied = (path / "binding.gyp").is_file() and manifest.get("gypfile") is not False
    return commands or ("node-gyp rebuild" if is_implied else "")


def _has_native_module(package: Path, to: Target) -> bool:
    for file in filter(Path.is_file, package.rglob("*.node")):
        with file.open("rb") as content:
            header = content.read(20)
        if header.startswith(b"\x7fELF") and header[18:] == _ELF_MACHINES[to.architecture]:
            return True
    return False


def _modules_folder(package: Path) -> Path:
    return next(folder for folder in package.parents if folder.name == "node_modules")


def _packages(folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield the folder and the manifest of each package that is installed under a folder."""
    for pattern in ("node_modules/[!@.]*/package.json", "node_modules/@*/*/package.json"):
        for file in sorted(folder.glob(pattern)):
            yield file.parent, _read_manifest(file)
            yield from _packages(file.parent)


def _read_manifest(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ProjectError(f"{file} is not a JSON object: {error}") from None


def _label(manifest: Mapping[str, Any]) -> str:
    return f"{manifest.get('name')}@{manifest.get('version')}"


def _default_script(package: Path) -> str:
    """Choose a package's command as npx does: its only one, or else the one that has its name."""
    manifest = _read_manifest(package / "package.json")
    name = manifest["name"].rpartition("/")[2]
    declared = manifest.get("bin") or {}
    files = {name: declared} if isinstance(declared, str) else declared
    scripts: list[str] = [script.rpartition("/")[2] for script in files]
    if len(set(files.values())) == 1:
        return scripts[0]
    if name in scripts:
        return str(name)
    if not scripts:
        raise ProjectError(f"{_label(manifest)} has no command to run. Check the package's name.")
    raise ProjectError(
        f"{_label(manifest)} has several commands: {', '.join(sorted(scripts))}. "
        "Write `npx -p PACKAGE COMMAND`."
    )


def _replace_links(folder: Path) -> None:
    """Put a script in the place of each link that npm has made to a package's command."""
    for link in [path for path in folder.rglob(".bin/*") if path.is_symlink()]:
        target, is_present = link.readlink().as_posix(), link.exists()
        link.unlink()
        if is_present:
            _write_script(link, runs=target)


def _write_script(file: Path, *, runs: str) -> None:
    file.write_bytes(f'#!/bin/sh\nexec "${{0%/*}}"/{shlex.quote(runs)} "$@"\n'.encode())
    file.chmod(0o755)


@contextmanager
def _workspace(root: Path, *, files: Mapping[str, str]) -> Iterator[Path]:
    """Make a temporary folder for npm. It has the project's .npmrc, for private registries."""
    with TemporaryDirectory() as scratch:
        for name, text in files.items():
            Path(scratch, name).write_text(text, encoding="utf-8")
        for file in root.glob(".npmrc"):
            shutil.copy(file, scratch)
        yield Path(scratch).resolve()


def _npm(*arguments: str, cwd: Path) -> str:
    program = shutil.which("npm")
    if not program:
        raise ProjectError("npm was not found. Install Node.js, which includes it.")
    done = subprocess.run(
        [program, *arguments, *_OPTIONS, f"--prefix={cwd}"],
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise ProjectError(done.stderr.strip())
    return done.stdout

"""Imports a project's Python code from its source, without ever hiding an installed module.

Its folders are searched last, so tools/json.py is `tools.json` and nothing else. A process holds
one project's code at a time.
"""

import os
import sys
import traceback
from contextlib import suppress
from importlib import import_module, invalidate_caches
from importlib.abc import Loader
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    ModuleSpec,
    SourceFileLoader,
)
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from stepwell.errors import ProjectError, StepwellError

Sources = dict[str, str]  # Each file's bytes as Latin-1, which JSON can carry, by absolute path.

_NOT_CODE = {"__pycache__", "node_modules", "site-packages"}
_pinned: Sources = {}


def read_sources(root: Path) -> Sources:
    """Read the project's Python files, leaving out hidden folders and virtual environments."""
    sources = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [
            name
            for name in folders
            if name not in _NOT_CODE
            and not name.startswith(".")
            and (folder, name) != (str(root), "buckets")
            and not Path(folder, name, "pyvenv.cfg").exists()
        ]
        for file in (Path(folder, name) for name in files if name.endswith(".py")):
            with suppress(OSError):  # Importing the file reports the error, if anything does.
                sources[str(file)] = file.read_bytes().decode("latin-1")
    return sources


def pin_sources(sources: Sources) -> None:
    """Make this process import these versions of the files, even if they change or are deleted."""
    _pinned.update(sources)


class _Finder(FileFinder):
    def find_spec(self, fullname: str, target: ModuleType | None = None) -> ModuleSpec | None:
        stem = Path(self.path, fullname.rpartition(".")[2])
        for file in (str(stem / "__init__.py"), f"{stem}.py"):
            if file in _pinned:
                return spec_from_file_location(fullname, file, loader=_Source(fullname, file))
        return super().find_spec(fullname, target)


class _Source(SourceFileLoader):
    def get_data(self, path: str) -> bytes:
        return _pinned[path].encode("latin-1") if path in _pinned else super().get_data(path)

    def path_stats(self, path: str) -> Any:
        # This disables cached bytecode, which misses an edit of equal length within one second.
        raise OSError


class _Importer(Loader):
    """Finds the project's files, and makes `import orders` mean `import tools.orders`."""

    def __init__(self, root: Path, folder: str) -> None:
        self.root, self.folder = root, folder
        self.adds_root = str(root) not in sys.path

    def install(self) -> None:
        if self.adds_root:
            sys.path.append(str(self.root))
        sys.meta_path.append(self)
        sys.path_hooks.insert(0, self.finder_for)
        self._forget()

    def remove(self) -> None:
        self._forget()
        sys.path_hooks.remove(self.finder_for)
        sys.meta_path.remove(self)
        if self.adds_root and str(self.root) in sys.path:
            sys.path.remove(str(self.root))

    def owns(self, path: Path) -> bool:
        """A virtual environment inside the project is not the project's code."""
        inner = (e for e in map(Path, sys.path) if e != self.root and e.is_relative_to(self.root))
        return path.is_relative_to(self.root) and not any(map(path.is_relative_to, inner))

    def finder_for(self, path: str) -> FileFinder:
        if not self.owns(Path(path)):
            raise ImportError
        return _Finder(path, (ExtensionFileLoader, EXTENSION_SUFFIXES), (_Source, [".py"]))

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        sibling = self.root / self.folder / name
        if path is None and (sibling.is_dir() or _exists(sibling.with_suffix(".py"))):
            return ModuleSpec(name, self)
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = f"{self.folder}.{module.__name__}"
        # In a circular import, another module receives this placeholder before it is replaced.
        vars(module)["__getattr__"] = lambda attribute: getattr(sys.modules[name], attribute)
        sys.modules[module.__name__] = import_module(name)

    def _forget(self) -> None:
        packages = {self.folder} | {
            name.partition(".")[0]
            for name, module in sys.modules.copy().items()
            if type(module) is ModuleType and isinstance(vars(module).get("__loader__"), _Source)
        }
        for name in [name for name in list(sys.modules) if name.partition(".")[0] in packages]:
            del sys.modules[name]
        for path in list(sys.path_importer_cache):
            # There are thousands of paths, and pathlib would be too slow.
            if f"{path}/".startswith(f"{self.root}/"):
                del sys.path_importer_cache[path]
        invalidate_caches()


_installed: list[_Importer] = []


def import_folder(root: Path, folder: str) -> list[ModuleType]:
    """Import afresh each .py file in `folder` whose name starts with neither `_` nor `.`."""
    root = root.resolve()
    files = _files_in(root / folder)
    if not files:
        return []
    while _installed:
        _installed.pop().remove()
    _installed.append(importer := _Importer(root, folder))
    importer.install()
    return [_import(importer, file) for file in [root / folder / "__init__.py", *files]][1:]


def _files_in(folder: Path) -> list[Path]:
    # `read_sources` follows no links, so a linked folder is read from the disk.
    if _pinned and not folder.is_symlink():
        found = [file for file in map(Path, _pinned) if file.parent == folder]
    else:
        found = list(folder.glob("*.py"))
    return sorted(file for file in found if not file.name.startswith(("_", ".")))


def _exists(file: Path) -> bool:
    if _pinned and not file.parent.is_symlink():
        return str(file) in _pinned
    return file.is_file()


def _import(importer: _Importer, file: Path) -> ModuleType:
    try:
        if file.stem == "__init__":
            return _import_package(file)
        if "." in file.stem:
            raise ProjectError("Python cannot import a file with a dot in its name. Rename it.")
        return import_module(f"{importer.folder}.{file.stem}")
    except (Exception, SystemExit) as error:
        raise ProjectError(f"{_place(importer, file, error)}: {_reason(error)}") from error


def _import_package(init: Path) -> ModuleType:
    """Import the folder by its path, because an installed package may have the same name."""
    name = init.parent.name
    spec = spec_from_file_location(name, init, loader=_Source(name, str(init)))
    assert spec and spec.loader
    package = sys.modules[name] = module_from_spec(spec)
    if _exists(init):
        spec.loader.exec_module(package)
    return package


def _place(importer: _Importer, file: Path, error: BaseException) -> str:
    """Return the file and line where the error last passed through the project's own code."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
    for name, line in reversed(places):
        if importer.owns(Path(name)):
            return f"{Path(name).relative_to(importer.root)}, line {line}"
    return str(file.relative_to(importer.root))


def _reason(error: BaseException) -> str:
    if isinstance(error, StepwellError):
        return error.message
    return f"{type(error).__name__}: {error.msg if isinstance(error, SyntaxError) else error}"

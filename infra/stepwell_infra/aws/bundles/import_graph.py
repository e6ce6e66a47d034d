"""Follows imports through a bundle's files, as Lambda's Python would, and lists those that fail.

Nothing is run, and nothing is looked up among this machine's packages, so the result is the same on
any operating system, processor and Python. A native module counts as importable if its file was
built for the target.

The user's own code is read closely. In other packages, only the imports that stand unconditionally
at the top of a file are followed.
"""

import ast
import re
import sys
import warnings
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from stepwell_infra.aws.bundles.import_statements import (
    MODULE_LEVEL,
    Import,
    Scope,
    Source,
    read_source,
    unconditional_imports,
)
from stepwell_infra.aws.bundles.target import Target

# The standard library's changes since Python 3.11, by the version that made them.
_REMOVED = {
    (3, 12): "asynchat asyncore distutils imp smtpd",
    (3, 13): "aifc audioop cgi cgitb chunk crypt imghdr lib2to3 mailcap msilib nis nntplib "
    "ossaudiodev pipes sndhdr spwd sunau telnetlib uu xdrlib",
}
_ADDED = {(3, 14): "annotationlib compression"}
_NOT_ON_LAMBDA = "idlelib msilib msvcrt nt tkinter turtle winreg winsound _winapi"
# The runtime also has boto3 and its dependencies, but the core layer has its own copy of those.
_FROM_THE_RUNTIME = "__main__ awslambdaric pip simplejson snapshot_restore_py"
# Code that does one of these can make a module importable that has no file in the usual place.
_EXTENDS_PATH = re.compile(rb"sys\.path\b|addsitedir")
_INVENTS_MODULES = re.compile(rb"sys\.modules\b|meta_path|__path__")


@dataclass(frozen=True)
class Module:
    name: str
    file: Path | None = None  # Its source. A native module or a namespace package has none.
    folders: tuple[Path, ...] = ()  # Where its submodules are, if it is a package.


@dataclass(frozen=True)
class Failure:
    """An import that would fail. `file` and `line` are the last place in the user's own code."""

    module: str
    file: str
    line: int
    is_required: bool
    importer: str | None = None  # The installed module that makes the import, if any.
    syntax_error: str | None = None


@dataclass(frozen=True)
class _Origin:
    """How the walk came to a module."""

    file: str
    line: int = 0
    is_required: bool = True
    importer: str | None = None


class _NotFound(Exception):
    def __init__(self, module: str) -> None:
        self.module = module


class ImportGraph:
    """The modules that one process can import.

    `path` is its `sys.path`, without the standard library. The user's own code is what lies in
    `project`, and the packages named in `own_packages`. `folder` is the project's folder whose
    files can import each other by their bare names.
    """

    def __init__(
        self,
        path: Sequence[Path],
        to: Target,
        *,
        project: Path | None = None,
        folder: str | None = None,
        own_packages: Collection[str] = (),
    ) -> None:
        major, minor = map(int, to.python.split("."))
        self._python = (major, minor)
        machine = "aarch64" if to.architecture == "arm64" else "x86_64"
        self._native = (f".cpython-{major}{minor}-{machine}-linux-gnu.so", ".abi3.so", ".so")
        self._provided = standard_library(self._python) | set(_FROM_THE_RUNTIME.split())
        self._path, self._project, self._folder = tuple(path), project, folder
        self._own_packages = own_packages
        self._visited: set[tuple[Module, str, bool]] = set()
        self._queue: deque[tuple[Module, str, _Origin]] = deque()
        self._sources: dict[Module, Source] = {}
        self._failures: list[tuple[Failure, Path | None]] = []
        # The installed modules that the user's own code imports, with the names taken from each.
        self.used: dict[str, set[str]] = {}
        self._extended: set[Path] = set()  # The folders of code that changes `sys.path`.

    def start_at(self, name: str, place: str, *, calling: Collection[str] = ()) -> None:
        """Import a module, and call each function that `calling` names or decorates.

        `place` is the file to blame if the module itself is missing.
        """
        self._follow(Import(name, (), 0, is_required=True), Module(""), _Origin(place))
        with suppress(_NotFound):
            self._call(self._chain(name)[-1], calling)

    def start_at_installed(self, name: str, place: str, *, is_required: bool) -> None:
        """Import a module that is loaded on behalf of the user's code at `place`."""
        origin = _Origin(place, is_required=is_required)
        self._follow(Import(name, (), 0, is_required=True), Module(""), origin)

    def start_at_main(self, name: str, place: str) -> None:
        """Import what `python -m NAME` does."""
        self.start_at(name, place)
        with suppress(_NotFound):
            if self._chain(name)[-1].folders:
                self.start_at(f"{name}.__main__", place)

    def start_at_script(self, file: Path) -> None:
        self._enter(Module("__main__", file), MODULE_LEVEL, _Origin(self._shown(file)))

    def failures(self) -> list[Failure]:
        while self._queue:
            self._visit(*self._queue.popleft())
        return [it for it, home in self._failures if not self._is_vendored(it.module, home)]

    def _call(self, module: Module, calling: Collection[str]) -> None:
        if not (calling and module.file and self._is_own(module)):
            return
        origin = _Origin(self._shown(module.file))
        source = self._source(module, origin)
        for name in source.scopes.keys() | source.bindings.keys():
            decorators = source.scopes.get(name, Scope()).decorators
            if name in calling or any(it.rpartition(".")[2] in calling for it in decorators):
                self._use(module, name, origin)

    def _enter(self, module: Module, scope: str, origin: _Origin) -> None:
        if module.file and (module, scope, origin.is_required) not in self._visited:
            self._visited.add((module, scope, origin.is_required))
            self._queue.append((module, scope, origin))

    def _visit(self, module: Module, name: str, origin: _Origin) -> None:
        assert module.file
        if _EXTENDS_PATH.search(module.file.read_bytes()):
            self._extended.add(self._home(module.file))
        if not self._is_own(module):
            for statement in _installed_imports(module.file):
                self._follow(statement, module, replace(origin, importer=module.name))
            return
        scope = self._source(module, origin).scopes.get(name, Scope())
        here = _Origin(self._shown(module.file))
        for statement in scope.imports:
            if statement.fallback_for and all(
                self._has(module, it) for it in statement.fallback_for
            ):
                continue
            is_required = origin.is_required and statement.is_required
            self._follow(statement, module, _Origin(here.file, statement.line, is_required))
        for used, is_called in scope.uses.items():
            # At module level, a name that is not called is only being defined or passed on.
            if is_called or name != MODULE_LEVEL:
                self._use(module, used, replace(here, is_required=origin.is_required and is_called))

    def _use(self, module: Module, dotted: str, origin: _Origin, hops: int = 8) -> None:
        """Enter the function or class that a name in `module` refers to, if it is the user's."""
        source = self._source(module, origin)
        first, dot, rest = dotted.partition(".")
        if first and first in source.scopes:
            return self._enter(module, first, origin)
        try:
            home, _, name = self._absolute(
                module, source.bindings.get(first, first) + dot + rest
            ).rpartition(".")
            other = self._chain(home)[-1] if home and hops else None
        except _NotFound:
            return None
        if other and other.file and self._is_own(other):
            self._use(other, name, origin, hops - 1)
        return None

    def _follow(self, statement: Import, importer: Module, origin: _Origin) -> None:
        try:
            for module in self._modules(importer, statement):
                self._enter(module, MODULE_LEVEL, origin)
                if origin.importer is None and module.file and not self._is_own(module):
                    self.used.setdefault(module.name, set()).update(statement.names or ["*"])
        except _NotFound as error:
            # Packages make submodules in too many ways for a missing one to prove anything there.
            is_ours = str(origin.importer).startswith("stepwell")
            if origin.importer is None or is_ours or "." not in error.module:
                failure = Failure(error.module, **vars(origin))
                self._failures.append((failure, importer.file and self._home(importer.file)))

    def _has(self, importer: Module, statement: Import) -> bool:
        try:
            return bool(list(self._modules(importer, statement)))
        except _NotFound:
            return False

    def _modules(self, importer: Module, statement: Import) -> Iterator[Module]:
        """Yield the modules that a statement loads, or raise _NotFound."""
        chain = self._chain(self._absolute(importer, statement.module))
        yield from chain
        package = chain[-1]
        for name in statement.names if package.folders else ():
            submodule = self._find(f"{package.name}.{name}", package.folders)
            if submodule:
                yield submodule
            elif not package.file and not self._is_native_package(package):
                raise _NotFound(f"{package.name}.{name}")  # A namespace has nothing but modules.

    def _absolute(self, importer: Module, name: str) -> str:
        package = importer.name if importer.folders else importer.name.rpartition(".")[0]
        try:
            return resolve_name(name, package)
        except ImportError:
            raise _NotFound(name) from None

    def _chain(self, name: str) -> list[Module]:
        """Return a module after the packages that hold it, or raise _NotFound."""
        first, *parts = name.split(".")
        chain = self._top_level(first)
        for part in parts:
            parent = chain[-1]
            found = self._find(f"{parent.name}.{part}", parent.folders)
            if not found and parent.folders and not any(map(self._invents_modules, chain)):
                raise _NotFound(f"{parent.name}.{part}")
            chain.append(found or Module(f"{parent.name}.{part}"))
        return chain

    def _top_level(self, name: str) -> list[Module]:
        """Search in the order of `stepwell.project.code`."""
        if self._project and name == self._folder:
            return [self._find(name, [self._project]) or Module(name)]
        if name in self._provided:
            return [Module(name)]
        own = [self._project, self._project / "src"] if self._project else []
        is_installed_copy = name in self._own_packages
        found = self._find(name, [*own, *self._path] if is_installed_copy else [*self._path, *own])
        if found:
            return [found]
        if self._project and self._folder:
            sibling = self._find(f"{self._folder}.{name}", [self._project / self._folder])
            if sibling:
                return [*self._top_level(self._folder), sibling]
        raise _NotFound(name)

    def _find(self, name: str, folders: Sequence[Path]) -> Module | None:
        last = name.rpartition(".")[2]
        portions = []
        for folder in folders:
            entries = _entries(folder)
            if last in entries and (folder / last).is_dir():
                package = Module(name, folders=(folder / last,))
                if "__init__.py" in _entries(folder / last):
                    return replace(package, file=folder / last / "__init__.py")
                portions.append(folder / last)
            if any(last + suffix in entries for suffix in (*self._native, ".pyc")):
                return Module(name)
            if f"{last}.py" in entries:
                return Module(name, folder / f"{last}.py")
        return Module(name, folders=tuple(portions)) if portions else None

    def _is_native_package(self, package: Module) -> bool:
        return self._find("__init__", package.folders) is not None

    def _invents_modules(self, package: Module) -> bool:
        if package.file:
            return bool(_INVENTS_MODULES.search(package.file.read_bytes()))
        return self._is_native_package(package)

    def _is_vendored(self, module: str, home: Path | None) -> bool:
        """Whether code that changes `sys.path` has a module of this name among its own files."""
        if home not in self._extended or home is None or "." in module:
            return False
        return any(home.rglob(f"{module}.py")) or any(home.rglob(module))

    def _is_own(self, module: Module) -> bool:
        in_project = self._project and module.file and module.file.is_relative_to(self._project)
        return bool(in_project) or module.name.partition(".")[0] in self._own_packages

    def _root(self, file: Path) -> Path:
        return next(it for it in (self._project, *self._path) if it and file.is_relative_to(it))

    def _home(self, file: Path) -> Path:
        """Return the project, or the top-level package, that a file belongs to."""
        root = self._root(file)
        return root if root == self._project else root / file.relative_to(root).parts[0]

    def _shown(self, file: Path) -> str:
        return file.relative_to(self._root(file)).as_posix()

    def _source(self, module: Module, origin: _Origin) -> Source:
        assert module.file
        if module not in self._sources:
            try:
                tree = _parse(module.file, min(self._python, sys.version_info[:2]))
            except SyntaxError as error:
                # An older Python here may reject syntax that Lambda's accepts.
                is_required = origin.is_required and sys.version_info[:2] >= self._python
                place = (self._shown(module.file), error.lineno or 0)
                failure = Failure(module.name, *place, is_required, syntax_error=error.msg)
                self._failures.append((failure, None))
                tree = ast.Module([], [])
            is_main = module.name.rpartition(".")[2] == "__main__"
            self._sources[module] = read_source(tree, python=self._python, is_main=is_main)
        return self._sources[module]


def standard_library(python: tuple[int, int]) -> set[str]:
    """Return the top-level modules of Lambda's Python, whichever Python is running here."""
    names = set(sys.stdlib_module_names)
    for version, added in _ADDED.items():
        names = names | set(added.split()) if python >= version else names - set(added.split())
    for version, gone in _REMOVED.items():
        names = names - set(gone.split()) if python >= version else names | set(gone.split())
    return names - set(_NOT_ON_LAMBDA.split())


# A bundle's folder is named for its contents and never changes, so what is read from it is cached.
@cache
def _entries(folder: Path) -> frozenset[str]:
    """List a folder. Names are compared with this list, since Lambda's are case-sensitive."""
    return frozenset(entry.name for entry in folder.iterdir()) if folder.is_dir() else frozenset()


@cache
def _installed_imports(file: Path) -> list[Import]:
    try:
        return unconditional_imports(_parse(file, sys.version_info[:2]))
    except SyntaxError:  # The package may use syntax that is newer than this machine's Python.
        return []


def _parse(file: Path, python: tuple[int, int]) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(file.read_bytes(), feature_version=python)

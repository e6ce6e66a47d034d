"""A pytest plug-in for a run that has `step`'s layers on PYTHONPATH, ahead of the virtualenv.

The tests may import anything. The layers' packages may import only what a Lambda would have.
"""

import builtins
import os
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path
from pkgutil import iter_modules
from tempfile import TemporaryDirectory

LAYERS = tuple(os.environ["PYTHONPATH"].split(os.pathsep))
# anyio has a pytest plug-in of its own.
INSTALLED = {module.name for module in iter_modules()} - {"pytest", "_pytest"}
MISSING = INSTALLED - sys.stdlib_module_names - {module.name for module in iter_modules(LAYERS)}
_import = builtins.__import__


def import_as_deployed(name, globals=None, locals=None, fromlist=(), level=0):
    package = name.partition(".")[0]
    importer = str((globals or {}).get("__file__"))
    if level == 0 and package in MISSING and importer.startswith(LAYERS):
        raise ModuleNotFoundError(f"No module named {package!r} is deployed", name=package)
    return _import(name, globals, locals, fromlist, level)


def hide_the_developers_litellm(folder):
    """litellm-core does not start beside litellm, so replace site-packages by links to the rest."""
    packages = sysconfig.get_path("purelib")
    for entry in Path(packages).iterdir():
        if not entry.name.startswith("litellm"):
            Path(folder, entry.name).symlink_to(entry)
    sys.path[sys.path.index(packages)] = folder


_links = TemporaryDirectory()
hide_the_developers_litellm(_links.name)
builtins.__import__ = import_as_deployed


def pytest_sessionstart():
    assert find_spec("litellm").origin.startswith(LAYERS), "The deployed litellm is not in use."

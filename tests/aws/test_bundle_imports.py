"""The import check, on small bundles. test_bundles_built.py runs it on real ones."""

import re
import sys
from importlib.metadata import EntryPoint
from textwrap import dedent

import pytest

from stepwell import plugins
from stepwell.errors import ProjectError
from stepwell.project.load import load_project
from stepwell_infra.aws.bundles import imports
from stepwell_infra.aws.bundles.imports import Bundle, check_handlers, check_project
from stepwell_infra.aws.bundles.target import Target
from tests.aws.test_bundles import ARM, write

TOOL = "from stepwell import tool\n@tool\ndef look(kind):\n"
PACKAGES = {
    "stepwell/__init__.py": "",
    "plain/__init__.py": "try:\n import absent\nexcept ImportError: pass\ndef f():\n import absent",
    "plain/extra.py": "import absent",
    "needy/__init__.py": "from . import inner",
    "needy/inner.py": "import absent",
    "fast.cpython-313-aarch64-linux-gnu.so": "",
    "for_macos.cpython-313-darwin.so": "",
    "rust/__init__.py": "from rust._core.hashes import sha",
    "rust/_core.abi3.so": "",
    "rust/_core/hashes.pyi": "",
    "six.py": "",
    "google/protobuf/__init__.py": "",
    "aliasing/__init__.py": "import sys\nsys.modules['aliasing.old'] = sys",
    "vendoring/__init__.py": "import sys\nsys.path.append(__path__[0] + '/_vendor')\nimport inside",
    "vendoring/_vendor/inside.py": "",
    "newer.py": "type Alias = int",
}


@pytest.fixture
def check(tmp_path, monkeypatch, caplog):
    """Return a function that checks a project's files, and returns its errors and its warnings."""
    monkeypatch.setenv("STEPWELL_CACHE", str(tmp_path / "cache"))

    def checked(files, *, requirements=None, plugged=None, to=ARM):
        files = {"agents/a.yaml": "instructions: Be brief.", **files}
        root = write(tmp_path / "code/project", {name: dedent(it) for name, it in files.items()})
        layers = {"core": PACKAGES, "requirements": requirements, "plugins": plugged}
        for name, contents in layers.items():
            write(tmp_path / name / "python", contents or {})
        shared = (tmp_path / "core", tmp_path / "plugins")
        bundles = dict.fromkeys(("step", "migrate", "tool", "upkeep"), Bundle(root.parent, shared))
        bundles["toolbox"] = Bundle(root.parent, (*shared, tmp_path / "requirements"))
        try:
            check_project(load_project(root), bundles, to)
        except ProjectError as error:
            return error.message.splitlines(), caplog.messages
        return [], caplog.messages

    return checked


@pytest.mark.parametrize(
    "code",
    [
        "import os.path, json, awslambdaric, plain, fast, newer, rust, vendoring",
        "from six.moves import urllib\nfrom google import protobuf\nimport aliasing.old",
        "import _helper, tools._helper\nfrom . import _helper",
        "import shared.money\nfrom shared import money",
        "try:\n import absent\nexcept ImportError:\n absent = None\nelse:\n import absent.more",
        "try:\n import absent\nexcept (OSError, ModuleNotFoundError):\n import json",
        "try:\n import tomllib\nexcept ImportError:\n import absent",
        "try:\n import needy\nexcept Exception:\n pass",
        "import contextlib\nwith contextlib.suppress(ImportError):\n import absent",
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n import absent",
        "import typing as t\nif t.TYPE_CHECKING:\n import absent",
        "import sys\nif sys.platform == 'win32' or sys.platform.startswith('dar'):\n import winreg",
        "import sys\nif sys.version_info < (3, 13):\n import cgi",
        "def main():\n import absent\nif __name__ == '__main__':\n import absent\n main()",
        f"{TOOL} try:\n  import absent\n except ImportError:\n  return 'no'",
        "import sys\nsys.path.append('shared')\nimport money",
    ],
)
def test_what_works_on_lambda_passes(check, code):
    files = {"tools/a.py": code, "tools/_helper.py": "", "shared/money.py": ""}
    assert check(files | {"tools/_unused.py": "import absent"}) == ([], [])


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import json\nimport pytest", "line 2: imports pytest, .*Add pytest to requirements.txt"),
        ("from bs4 import BeautifulSoup", "Add beautifulsoup4 to requirements.txt"),
        ("import needy", "line 1: imports needy.inner, which imports absent"),
        ("from plain import extra", "imports plain.extra, which imports absent"),
        ("import plain.newer", "imports plain.newer, .*at a version that has"),
        ("from google import genai", "imports google.genai"),
        ("import Plain", "imports Plain"),
        ("import for_macos", "imports for_macos"),
        ("import cgi", "not in the standard library of Lambda .*3.13"),
        ("import winreg", "not in the standard library"),
        ("from stepwell.testing import harness", "part of Stepwell is not deployed"),
        ("from .. import shared", "relative import"),
        ("import importlib\nimportlib.import_module('absent')", "line 2: imports absent"),
        ("import sys\nif sys.platform == 'linux':\n import absent", "line 3: imports absent"),
        ("try:\n import gone\nexcept ImportError:\n import absent", "line 4: imports absent"),
        ("try:\n import absent\nexcept ImportError:\n raise SystemExit", "line 2: imports absent"),
        ("try:\n import absent\nexcept KeyError:\n pass", "line 2: imports absent"),
        ("import sys\nsys.path.append('..')\nimport outside", "keep it inside the project"),
        (f"{TOOL} import absent", "line 4: imports absent"),
        (f"{TOOL} if kind == 'xlsx':\n  import absent", "line 5: imports absent"),
        (f"{TOOL} return load()\ndef load():\n import absent", "line 6: imports absent"),
    ],
)
def test_what_fails_on_lambda_is_refused(check, code, expected):
    [error], warnings = check({"tools/a.py": code})
    assert re.match(f"tools/a.py, .*{expected}|tools/a.py, {expected}", error) and not warnings


@pytest.mark.parametrize(
    "code",
    [
        "import os\nif os.environ.get('DEBUG'):\n import absent",
        f"{TOOL} if not AVAILABLE:\n  return 'no'\n import absent",
        f"{TOOL} try:\n  import absent\n except Exception:\n  return 'no'",
        f"{TOOL} return Reader().read()\nclass Reader:\n def read(self):\n  import absent",
    ],
)
def test_what_may_never_run_is_a_warning(check, code):
    errors, [warning] = check({"tools/a.py": code})
    assert not errors and "may import absent" in warning


def test_each_folder_is_checked_against_its_own_function(check):
    files = {
        "shared.py": "def table():\n import pandas\ndef rank():\n import absent",
        "tools/a.py": f"import shared\n{TOOL} shared.table()",
        "guardrails/b.py": "import pandas, stepwell\n@stepwell.guardrail\ndef b(it):\n import gone",
        "strategies/c.py": """\
            from shared import rank
            from stepwell import strategy
            import pandas
            @strategy(version=2)
            async def c(run, task):
                return rank()
        """,
    }
    errors, warnings = check(files, requirements={"pandas.py": ""})
    assert not warnings and [error.partition(" function")[0] for error in errors] == [
        "guardrails/b.py, line 4: imports gone, which the `toolbox`",
        "shared.py, line 4: imports absent, which the `step`",
        "strategies/c.py, line 3: imports pandas, which the `step`",
    ]
    assert "to plugins.txt" in errors[-1]


def test_a_strategy_may_use_the_packages_of_plugins_txt(check):
    assert check({"strategies/a.py": "import pandas"}, plugged={"pandas.py": ""}) == ([], [])


def test_the_standard_library_is_that_of_the_target(check):
    code = {"tools/a.py": "import cgi\nimport distutils"}
    [error], _ = check(code, to=Target("x86_64", "3.12", None))
    assert "imports distutils" in error


def test_a_file_that_cannot_be_read_fails_only_if_lambda_could_not_read_it_either(check):
    errors, warnings = check({"tools/a.py": "def ("}, to=Target("arm64", "3.12", None))
    [message] = errors if sys.version_info >= (3, 12) else warnings
    assert message.startswith("tools/a.py, line 1: the file's imports could not be checked")


def test_a_plug_in_is_checked_in_the_functions_that_load_it(check):
    points = "[stepwell.listeners]\near = acme:hear\n[stepwell.tools]\nacme = acme.tools\n"
    plugged = {
        "acme-1.dist-info/entry_points.txt": points,
        "acme/__init__.py": "def hear(event):\n import pandas",
        "acme/tools.py": "import pandas",
    }
    [error], _ = check({}, plugged=plugged, requirements={"pandas.py": ""})
    assert error.startswith("acme/__init__.py, line 2: imports pandas, which the `upkeep`")


@pytest.mark.parametrize(
    ("kind", "member", "agent"),
    [
        ("strategies", "", "strategy: twice"),
        ("tools", ":shout", "tools: [shout]"),
        ("providers", ":parrot", "model: acme/grey"),
        ("tools", "", ""),
        ("listeners", ":remember", ""),
    ],
)
def test_a_plug_in_that_only_this_machine_has(check, monkeypatch, kind, member, agent):
    point = EntryPoint("acme", f"tests.plugin.acme{member}", f"stepwell.{kind}")
    monkeypatch.setattr(plugins, "_installed", lambda: {(point.group, point.name): point})
    errors, warnings = check({"agents/a.yaml": f"description: A\n{agent}"})
    assert (len(errors), len(warnings)) == ((1, 0) if agent else (0, 1))
    assert "Add its package to plugins.txt" in [*errors, *warnings][0]


def test_python_mcp_servers_are_checked(check):
    errors, _ = check(
        {
            "stepwell.yaml": """
                mcp:
                  module: {command: python, args: [-m, absent]}
                  script: {command: python, args: [servers/run.py]}
                  fine: {command: python, args: [-m, beside], cwd: servers}
            """,
            "servers/run.py": "import beside\nif __name__ == '__main__':\n import gone",
            "servers/beside.py": "",
        }
    )
    assert [error.partition(", which")[0] for error in errors] == [
        "MCP server 'module': imports absent",
        "servers/run.py, line 3: imports gone",
    ]


def test_a_repeated_check_reads_no_file_and_still_reports(check, monkeypatch):
    first, _ = check({"tools/a.py": "import absent"})
    monkeypatch.setattr(imports, "ImportGraph", None)
    assert first and check({})[0] == first


def test_a_handler_that_lacks_a_package_is_refused(check, tmp_path):
    code = write(tmp_path / "code", {"stepwell_functions/sandbox.py": "import pytest"})
    with pytest.raises(ProjectError, match="sandbox imports pytest, which the `sandbox` function"):
        check_handlers({"sandbox": Bundle(code, ())}, ARM)


def test_the_modules_that_agents_name_are_checked(check):
    files = {
        "agents/a.yaml": "tools: [acme.orders:refund, acme.gone:look]",
        "agents/b.yaml": "code: acme.support:agent",
        "src/acme/orders.py": "def refund():\n import absent\ndef unused():\n import other",
        "src/acme/support.py": "import plain, missing",
    }
    errors, _ = check(files)
    assert [error.partition(", which")[0] for error in errors] == [
        "agents/a.yaml: imports acme.gone",
        "src/acme/orders.py, line 2: imports absent",
        "src/acme/support.py, line 1: imports missing",
    ]


def test_the_projects_installed_package_is_read_from_its_source(check):
    code = "from stepwell import tool\n@tool\ndef look():\n import absent"
    copy = {
        "acme/__init__.py": code,
        "acme-1.dist-info/METADATA": "Name: acme\nVersion: 1",
        "acme-1.dist-info/RECORD": "acme/__init__.py,,",
    }
    files = {"pyproject.toml": "[project]\nname = 'Acme'", "src/acme/__init__.py": code}
    [error], _ = check(files | {"agents/a.yaml": "tools: ['acme:look']"}, requirements=copy)
    assert re.match(r"src/acme/__init__.py, line 4: imports absent.* to pyproject.toml\.", error)


@pytest.mark.parametrize(
    ("code", "errors", "warnings"),
    [
        ("from pydantic_ai import Agent", 1, 0),
        ("import pydantic_ai\nfrom stepwell import Agent", 0, 1),
        ("import agents", 0, 0),  # This is the project's own folder.
    ],
)
def test_an_agents_code_needs_what_its_frameworks_adapter_imports(
    check, monkeypatch, code, errors, warnings
):
    monkeypatch.setitem(PACKAGES, "stepwell/frameworks/pydantic_ai.py", "import pydantic_ai.newer")
    files = {"agents/a.yaml": "code: support:agent", "support.py": code}
    found = check(files, requirements={"pydantic_ai/__init__.py": ""})
    assert list(map(len, found)) == [errors, warnings]
    assert all(re.match(r"agents/a.yaml: .*pydantic_ai\.newer", it) for it in found[0] + found[1])

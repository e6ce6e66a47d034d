"""What needs no download. test_bundles_built.py builds the real thing."""

import json
import os
from collections import Counter
from zipfile import ZipFile

import pytest

from stepwell.errors import ProjectError
from stepwell.project.load import load_project
from stepwell.tools.mcp.uvx import Uvx, read_uvx
from stepwell_infra.aws.bedrock import DEFAULT_EMBEDDING_MODEL, DEFAULT_MODEL
from stepwell_infra.aws.bundles import check_deployable
from stepwell_infra.aws.bundles.cache import cached
from stepwell_infra.aws.bundles.functions import (
    LAYERS,
    STEP_WITH_LITELLM,
    WITH_PLUGINS,
    _shipped_to,
    layer_names,
)
from stepwell_infra.aws.bundles.locks import layer_lock, project_lock
from stepwell_infra.aws.bundles.packages import layer
from stepwell_infra.aws.bundles.sizes import MB, check_size, files_in
from stepwell_infra.aws.bundles.sources import project_files
from stepwell_infra.aws.bundles.target import Target, find_interpreter

ARM = Target("arm64", "3.13", None)


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("STEPWELL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_OFFLINE", "1")
    return write(tmp_path / "my project", {"agents/a.yaml": "instructions: Be brief."})


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def check(root, **settings):
    check_deployable(load_project(write(root, {"stepwell.yaml": json.dumps(settings)})))


def wheel(root, name, tag="py3-none-any", needs=""):
    (root / "wheels").mkdir(exist_ok=True)
    files = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{needs}",
        "WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        "entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        "RECORD": f"{name}.py,,\n",
    }
    with ZipFile(root / "wheels" / f"{name}-1.0-{tag}.whl", "w") as archive:
        archive.writestr(f"{name}.py", "def main(): pass")
        for file, text in files.items():
            archive.writestr(f"{name}-1.0.dist-info/{file}", text)


def lock(root, requirements, encoding="utf-8"):
    text = f"--no-index\r\n--find-links wheels\r\n{requirements}\r\n"
    (root / "requirements.txt").write_bytes(text.encode(encoding))
    return project_lock(root, project_files(root), "requirements.txt", [LAYERS["toolbox"]], ARM)


@pytest.mark.parametrize(
    ("server", "way_out"),
    [
        ({"command": "npx", "args": ["-y"]}, "Name a package"),
        ({"command": "npx -y @acme/shop"}, "under args"),
        ({"command": "npx", "args": ["-c", "x"]}, "option -c"),
        ({"command": "npx", "args": ["github:acme/shop"]}, "registry's package"),
        ({"command": "npx", "args": ["acme/shop"]}, "registry's package"),
        ({"command": "npx", "args": ["shop.tgz"]}, "registry's package"),
        ({"command": "npx", "args": ["shop@${VERSION}"]}, "installed at deploy"),
        ({"command": "npx", "args": ["tsx", "server.ts"]}, "node FILE"),
        ({"command": "npx", "args": ["shop"], "cwd": "/srv"}, "inside the project"),
        ({"command": "npm", "args": ["start"]}, "npx PACKAGE"),
        ({"command": "bunx", "args": ["shop"]}, "npx PACKAGE"),
        ({"command": "/usr/local/bin/node"}, "no file"),
        ({"command": "node", "args": ["/home/me/server.js"]}, "inside the project"),
        ({"command": "docker"}, "containers"),
        ({"command": "uv", "args": ["run", "x.py"]}, "uvx PACKAGE"),
        ({"command": "uvx", "args": ["--index", "i", "x"]}, "--index"),
        ({"command": "uvx", "args": ["${PACKAGE}"]}, "installed at deploy"),
        ({"command": ".venv/bin/python"}, "not among the files"),
        ({"command": "python", "cwd": "../elsewhere"}, "inside the project"),
        ({"url": "http://LOCALHOST:3000/mcp"}, "cannot reach"),
        ({"url": "http://[::1]/mcp"}, "cannot reach"),
        ({"url": "http://127.0.0.1:${PORT}/mcp"}, "cannot reach"),
    ],
)
def test_a_server_that_cannot_run_on_lambda_is_refused(root, server, way_out):
    with pytest.raises(ProjectError, match=f"MCP server 's': .*{way_out}"):
        check(root, mcp={"s": server})


def test_every_local_model_is_named_at_once(root):
    write(root, {"agents/b.yaml": "model: {name: openai/q, base_url: 'http://localhost:1/v1'}"})
    with pytest.raises(ProjectError, match=r"stepwell.yaml: .*local/tiny.*\nagent 'b': .*openai/q"):
        check(root, model={"name": "bedrock/x", "fallbacks": ["local/tiny"]})


def test_only_a_literal_secret_is_warned_of_and_never_shown(root, caplog):
    env = {"API_KEY": "hunter2", "A_TOKEN": "${A}", "MAX_TOKENS": "9", "DB": "pg://u:hunter2@h"}
    http = {"url": "${URL:-http://localhost/mcp}", "headers": {"X-Auth": "Bearer hunter2"}}
    check(root, mcp={"s": {"command": "python", "env": env}, "h": http})
    named = [record.message.split()[3] for record in caplog.records]
    assert named == ["env.API_KEY", "env.DB", "headers.X-Auth"]
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("uvx time --zone UTC", Uvx(("time",), "time", ("--zone", "UTC"))),
        ("/home/me/bin/uvx -q aws.docs@latest", Uvx(("aws.docs",), "aws.docs", ())),
        ("uv tool run git[ssh]@1.2", Uvx(("git[ssh]==1.2",), "git", ())),
        ("uvx --python 3.12 --from=a>=1 --with b c", Uvx(("a>=1", "b"), "c", ())),
        ("python -m uvx", None),
    ],
)
def test_uvx_is_read_as_uv_reads_it(line, expected):
    command, *args = line.split()
    assert read_uvx(command, args) == expected


def test_secrets_and_litter_stay_behind(root):
    left = [".env", ".env.production", "prod.env", "tools/.ENV", ".stepwell/x", ".git/HEAD"]
    left += ["any name/pyvenv.cfg", "node_modules/x", "cdk.out/x", "tools/__pycache__/x"]
    write(root, dict.fromkeys([*left, ".mcp.json", "tools/env.py", "../common/x.py"], ""))
    for link, target in {"lib": "../common", "loop": ".", "gone": "no", "keys": ".env"}.items():
        (root / link).symlink_to(target)
    assert list(project_files(root)) == [".mcp.json", "agents/a.yaml", "lib/x.py", "tools/env.py"]


def test_too_big_names_the_biggest_and_api_keeps_room_for_its_adapter():
    sizes = Counter({"small": 5 * MB, "torch": 240 * MB})
    check_size("toolbox", sizes)
    with pytest.raises(ProjectError, match=r"api .* 255.0 MB.*torch \(240 MB\), small"):
        check_size("api", sizes)


def test_a_failed_build_leaves_nothing_and_a_finished_one_is_reused(root):
    with pytest.raises(ProjectError, match="could not be built"):
        cached("x", 1, lambda folder: ((folder / "half").touch(), (folder / "no/file").touch()))
    made = cached("x", 1, lambda folder: (folder / "whole").touch(0o600))
    assert [(file.name, file.stat().st_mode & 0o777) for file in made.iterdir()] == [
        ("whole", 0o644)
    ]
    assert cached("x", 1, lambda _: pytest.fail("It was built again.")) == made


def test_layers_are_hashed_and_agree_on_every_version():
    layers = set(STEP_WITH_LITELLM).union(*LAYERS.values())
    entries = "".join(map(layer_lock, layers)).replace("\\\n", "").splitlines()
    assert all("--hash=sha256:" in entry for entry in entries)
    pins = {entry.split()[0] for entry in entries}
    assert max(Counter(pin.split("==")[0] for pin in pins).values()) == 1


def test_plug_ins_must_fit_beside_the_layers_of_every_function_that_gets_them(root):
    wheel(root, "acme")
    wheel(root, "picky", needs="Requires-Dist: psycopg<3\n")
    beside = [LAYERS[function] for function in WITH_PLUGINS]

    def plugins(name):
        write(root, {"plugins.txt": f"--no-index\n--find-links wheels\n{name}"})
        return project_lock(root, project_files(root), "plugins.txt", beside, ARM)

    assert "python/acme.py" in dict(files_in(layer("plugins", plugins("acme"), root, ARM)))
    with pytest.raises(ProjectError, match=r"(?s)plugins\.txt cannot.*psycopg"):
        plugins("picky")
    assert max(map(len, beside)) < 5, "Lambda takes five layers"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_requirements_install_as_windows_saves_them(root, encoding):
    wheel(root, "shop")
    folder = layer("own", lock(root, "shop\r\nstepwell==0.1.0", encoding), root, ARM)
    files = dict(files_in(folder))
    assert "python/shop.py" in files
    assert not any(os.fsencode(root.parent) in file.read_bytes() for file in files.values())
    assert not any(name.startswith("python/bin") for name in files)


@pytest.mark.parametrize(
    ("requirements", "cause"),
    [("shop", r"(?s)pydantic<2.*loosen"), ("native", r"(?s)arm64.*native.*platform")],
)
def test_requirements_that_cannot_be_met_say_why(root, requirements, cause):
    wheel(root, "shop", needs="Requires-Dist: pydantic<2\n")
    wheel(root, "native", tag="py3-none-win_amd64")
    with pytest.raises(ProjectError, match=cause):
        lock(root, requirements)


def test_a_missing_python_is_warned_of_once(caplog):
    assert [find_interpreter("3.99"), find_interpreter("3.99")] == [None, None]
    assert caplog.text.count("uv python install 3.99") == 1


def test_requirements_that_add_nothing_install_nothing(root):
    wheel(root, "unused")
    assert not any(files_in(layer("own", lock(root, "# None yet."), root, ARM)))


def test_only_migrate_is_given_the_knowledge_folder(tmp_path):
    files = dict.fromkeys(["agents/a.yaml", "knowledge/handbook/a.pdf"], tmp_path)
    assert _shipped_to("migrate", files) == files
    assert list(_shipped_to("step", files)) == ["agents/a.yaml"]


GEMINI = "gemini/gemini-3.5-flash-lite"


@pytest.mark.parametrize(
    ("settings", "agent", "is_needed"),
    [
        ("", "", False),
        (f"model: {DEFAULT_MODEL}\nembedding_model: {DEFAULT_EMBEDDING_MODEL}", "", False),
        ("model: openai/gpt-6-luna\nembedding_model: none\nrouting: {model: none}", "", False),
        (f"stages: {{prod: {{model: {GEMINI}}}}}", "", False),
        (f"stages: {{dev: {{model: {GEMINI}}}}}", "", True),
        (f"model: {GEMINI}", "", True),
        ("", f"model: {GEMINI}", True),
        ("", f"model: {{name: openai/gpt-6-luna, fallbacks: [{GEMINI}]}}", True),
        (f"models: {{rival: {GEMINI}}}", "", True),
        (f"routing: {{model: {GEMINI}}}", "", True),
        (f"tenant_agents: {{models: [{GEMINI}]}}", "", True),
        ("embedding_model: cohere/embed-v4.0", "", True),
        ("image_model: openai/gpt-image-2.6-sunburst", "", True),
        ("transcription_model: openai/gpt-transcribe", "", True),
        ("aws: {litellm: true}", "", True),
    ],
)
def test_step_carries_litellm_only_for_a_model_that_needs_it(
    tmp_path, monkeypatch, settings, agent, is_needed
):
    monkeypatch.setenv("STEPWELL_MODEL", "openai/gpt-6-luna")  # It does not reach the deployment.
    write(tmp_path, {"stepwell.yaml": settings, "agents/a.yaml": f"description: A\n{agent}"})
    layers = layer_names(load_project(tmp_path))
    assert [name for name in layers if "litellm" in layers[name]] == (["step"] if is_needed else [])

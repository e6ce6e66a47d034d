import socket
import sys

import pytest

from stepwell_infra.cli.main import SUMMARIES, load

HEAVY = {"httpx", "pydantic", "psycopg", "fastapi", "prompt_toolkit", "litellm", "rich", "yaml"}


def imported_by(shell, *arguments):
    done = shell.run(*arguments, PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "stepwell" in done.stdout and "typer" in imported
    return imported


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_help_and_version_import_no_command_and_nothing_heavy(shell, flag):
    assert not imported_by(shell, flag) & {*HEAVY, "asyncio", "stepwell_infra.cli.options"}


def test_a_commands_help_imports_nothing_heavy(shell):
    assert not imported_by(shell, "runs", "-h") & HEAVY


def leaves(name, command):
    if not hasattr(command, "commands"):
        yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from leaves(f"{name} {word}", inner)


def test_every_command_has_help_and_takes_json():
    commands = dict(leaf for name in SUMMARIES for leaf in leaves(name, load(name)))
    assert {"init", "runs list", "mcp login"} <= commands.keys()
    for name, command in commands.items():
        assert command.help, name
        assert any("--json" in it.opts for it in command.params), name


def test_a_shell_is_told_how_a_line_may_go_on(shell):
    words = {"COMP_WORDS": "stepwell runs list --status s", "COMP_CWORD": "4"}
    assert shell.run(_STEPWELL_COMPLETE="complete_bash", **words).stdout == "succeeded\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "hi"], "is not a Stepwell project"),
        (["run", " "], "nothing to say"),
        (["run", "--agnet", "x"], "--agent"),
        (["rnus"], "Did you mean 'runs'"),
        (["chat"], "needs a terminal"),
        (["decide", "run_1"], "either --approve or --deny"),
        (["decide", "run_1", "--approve", "--arguments", "[1]"], "must be a JSON object"),
    ],
)
def test_a_usage_error_names_its_cause_and_leaves_no_files(shell, arguments, message):
    done = shell.run(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert not list(shell.folder.iterdir())


def test_piped_text_must_be_utf8(shell):
    done = shell.run("run", input="caf\udce9")
    assert done.returncode == 2 and "not UTF-8" in done.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("A=1".encode("utf-16"), ".env: is not UTF-8"),
        (b"A=1\n\nB='open\n", ".env: line 3 "),
        (b"STEPWELL_URL=http://127.0.0.1", "STEPWELL_API_KEY must be too"),
        (b"STEPWELL_URL=127.0.0.1:8000\nSTEPWELL_API_KEY=k", "must be like https://HOST"),
    ],
)
def test_a_mistake_in_the_env_file(shell, content, message):
    (shell.folder / ".env").write_bytes(content)
    done = shell.run("run", "hi")
    assert done.returncode == 2 and message in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems' variables hold any character.")
def test_a_variable_that_the_locale_cannot_hold_is_named(shell):
    (shell.folder / ".env").write_bytes("SHOP=Café".encode())
    done = shell.run("check", LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert done.returncode == 2 and "SHOP has a character" in done.stdout
    assert "PYTHONUTF8=1" in done.stdout


def test_an_unexpected_error_is_one_line_and_a_log(shell, model):
    shell.init(model)
    (shell.folder / ".stepwell/.gitignore").mkdir(parents=True)
    done = shell.run("run", "hi")
    log = shell.folder / ".stepwell/cli.log"
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and line.endswith(f"Details are in {log}.")
    assert "Traceback" in log.read_text()


def test_a_taken_port_is_named_and_nothing_is_left_running(shell, model):
    shell.init(model)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = shell.run("dev", "--port", str(port))
    assert done.returncode == 1 and f"Port {port} is taken" in done.stderr
    assert not shell.postgres_runs

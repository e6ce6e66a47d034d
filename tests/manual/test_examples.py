"""The manual's examples fit the product."""

import ast
import re
import shutil
import subprocess
import sys
from importlib import import_module
from types import SimpleNamespace

import pytest

from stepwell.evals.files import read_cases
from stepwell.project.config import Agent, ProjectConfig
from stepwell.project.stages import read_stage
from stepwell.project.yaml_files import read_yaml
from stepwell.testing import harness
from stepwell_infra.cli.main import SUMMARIES, load
from tests.manual.pages import PAGES, ROOT, every_page, examples, section


@pytest.fixture
def starter(tmp_path):
    return shutil.copytree(ROOT / "infra/stepwell_infra/starter", tmp_path / "project")


def save_example(page, project):
    return examples(ROOT / "docs" / page, "python")[0].save(project)


def test_the_example_test_passes(starter):
    command = [sys.executable, "-m", "pytest", "-q", save_example("guides/testing.md", starter)]
    result = subprocess.run(command, cwd=starter, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout  # It is 5 if no test was found.


async def test_the_example_strategy_votes(starter):
    save_example("guides/strategies.md", starter)
    async with harness(starter) as agent:
        agent.model.script("4", "5", "4")
        assert (await agent.run("2 + 2?", strategy="vote")).output == "4"


@every_page
def test_yaml_examples_are_valid(page, tmp_path):
    for example in examples(page, "yaml"):
        assert example.file, f"Name the file in a first line:\n{example.text}"
        path = example.save(tmp_path)
        if example.file == "stepwell.yaml":
            read_stage(read_yaml(tmp_path, example.file), example.file, None, lambda config: ())
        elif example.file.startswith("evals/"):
            assert read_cases(tmp_path, [path])
        else:
            Agent.model_validate({"name": path.stem, **read_yaml(tmp_path, example.file)})


@pytest.mark.parametrize(
    ("heading", "shape"), [("Agents", Agent), ("stepwell.yaml", ProjectConfig)]
)
def test_every_key_is_listed(heading, shape):
    text = section("reference/projects.md", heading)
    first_cells = "".join(re.findall(r"^\|(.*?)\|", text, re.MULTILINE))
    assert shape.model_fields.keys() - re.findall(r"`(\w+)`", first_cells) <= {"name"}


def test_python_examples_import_what_exists():
    code = [example.text for page in PAGES for example in examples(page, "python")]
    nodes = [node for text in code for node in ast.walk(ast.parse(text))]
    ours = [it for it in nodes if isinstance(it, ast.ImportFrom) and "stepwell" in it.module]
    names = {(it.module, name.name) for it in ours for name in it.names}
    assert ("stepwell", "Client") in names
    names.remove(("stepwell_infra.aws", "AgentPlatform"))  # It would start Node: see tests/aws.
    assert [it for it in names if not hasattr(import_module(it[0]), it[1])] == []


def test_commands_and_their_options_exist():
    root = SimpleNamespace(commands={name: load(name) for name in SUMMARIES})
    lines = [words for page in PAGES for it in examples(page, "sh") for words in it.commands()]
    ours = [words[1:] for words in lines if words[0] == "stepwell"]
    assert ["chat"] in ours
    assert [words for words in ours if not is_understood(root, words)] == []


def is_understood(command, words):
    if inner := getattr(command, "commands", {}):
        if words and words[0] in inner:
            return is_understood(inner[words[0]], words[1:])
        return any(is_understood(inner[it], words) for it in inner.keys() & {"start"})
    known = {name for it in command.params for name in [*it.opts, *it.secondary_opts]}
    return known >= {word.partition("=")[0] for word in words if word.startswith("--")}

"""The models that the docs and the starter name are current, by the locked model table."""

import re
from datetime import date
from importlib.metadata import version
from pathlib import Path

from stepwell.models import table
from stepwell_infra.cli.authoring.models import retirement_warning

ROOT = Path(__file__).parents[2]
# The day on which this version of litellm was locked stands in for today, so that the test's
# result changes only with a commit. Set both when you lock another version.
LOCKED_VERSION, LOCKED_ON = "1.114.2", date(2027, 1, 1)
SOURCES = (
    "README.md",
    "docs/**/*.md",
    "examples/**/*",
    "infra/stepwell_infra/starter/**/*",
    "infra/stepwell_infra/cli/authoring/descriptions.yaml",
    "infra/stepwell_infra/aws/functions.py",  # The default models.
)


def documented_words():
    files = {file for pattern in SOURCES for file in ROOT.glob(pattern)}
    files.remove(ROOT / "docs/performance.md")  # It names what was measured, and recommends none.
    return {
        (file.relative_to(ROOT).as_posix(), word)
        for file in files
        if file.suffix in (".md", ".yaml", ".py", ".json") and ".stepwell" not in file.parts
        for word in re.findall(r"\w[\w./:-]*\w", file.read_text())
    }


def test_the_date_belongs_to_the_locked_table():
    assert version("litellm") == LOCKED_VERSION


def test_no_documented_model_is_near_retirement():
    models = {(file, word) for file, word in documented_words() if table.listed(word)}
    assert any(file == "README.md" and "/" in name for file, name in models)
    warnings = {(file, retirement_warning(name, today=LOCKED_ON)) for file, name in models}
    assert sorted(it for it in warnings if it[1]) == []


def test_a_documented_model_of_a_main_provider_is_in_the_table():
    """A model that has left the table has no date to warn of."""
    name = re.compile(r"(anthropic/claude|openai/gpt|gemini/gemini|bedrock/\w+\.).*\d")
    unknown = [it for it in documented_words() if name.match(it[1]) and not table.listed(it[1])]
    assert unknown == []

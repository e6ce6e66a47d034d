import json

import pytest

from stepwell.models import table
from stepwell.models.table import listed

NOVA = "amazon.nova-micro-v1:0"


@pytest.fixture(scope="module")
def raw():
    return json.loads(table.source().read_bytes())


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle") / "table"
    table.export(folder)
    return folder


@pytest.fixture(params=["installed", "deployed"])
def either_copy(request, monkeypatch, exported):
    if request.param == "deployed":
        monkeypatch.setattr(table, "DEPLOYED", exported)
        monkeypatch.delattr(table, "_installed")
    listed.cache_clear()


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("gpt-4o", "gpt-4o"),
        ("openai/gpt-4o", "gpt-4o"),
        ("openai/responses/gpt-4o", "gpt-4o"),
        ("azure/gpt-4o", "azure/gpt-4o"),
        ("azure/responses/gpt-4o", "azure/gpt-4o"),
        ("anthropic/claude-haiku-4-5", "claude-haiku-4-5"),
        ("openrouter/deepseek/deepseek-v4-pro", "openrouter/deepseek/deepseek-v4-pro"),
        ("vertex_ai/gemini-2.5-pro", "gemini-2.5-pro"),
        (f"bedrock/us.{NOVA}", f"us.{NOVA}"),
        (f"bedrock/converse/us.{NOVA}", f"us.{NOVA}"),
        (f"bedrock/jp.{NOVA}", NOVA),
        (f"bedrock/arn:aws:bedrock:eu-west-1:1:inference-profile/eu.{NOVA}", f"eu.{NOVA}"),
    ],
)
def test_a_name_finds_its_whole_entry(either_copy, raw, name, key):
    assert listed(name) == raw[key]


@pytest.mark.parametrize(
    "name",
    [
        "openai/claude-haiku-4-5",
        "groq/gpt-4o",
        "groq/azure/gpt-4o",
        "bedrock/gpt-4o",
        "local/gpt-4o",
        "azure/my-deployment",
        "bedrock/arn:aws:bedrock:us-east-1:1:application-inference-profile/abc123",
        "sample_spec",
        "../gpt-4o",
        "x" * 300 + "/y",
        "",
    ],
)
def test_no_name_finds_another_providers_entry(either_copy, name):
    assert listed(name) == {}


def test_every_model_and_alias_is_found(either_copy, raw):
    for key, entry in raw.items():
        if "alias_of" in entry:
            assert listed(key) == raw[entry["alias_of"]]
        elif "litellm_provider" in entry and key != "sample_spec":
            assert listed(key) == entry

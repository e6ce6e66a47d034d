import pytest

from stepwell.errors import ProjectError
from stepwell.project.load import load_project
from stepwell.project.prompts.folder import read_prompts


@pytest.fixture
def read(tmp_path):
    def read(files, warn=pytest.fail):
        for name, content in ({"agents/a.yaml": "description: A"} | files).items():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_prompts(tmp_path, load_project(tmp_path).agents, ["react"], warn)

    return read


def test_the_narrowest_prompt_wins(read):
    places = ["agents/a/", "strategies/react/", ""]
    prompts = read({f"prompts/{place}repair.md": f"[{place}]" for place in places})
    for agent, strategy, place in zip("abb", ["react", "react", "other"], places, strict=True):
        assert prompts.render("repair", {}, agent=agent, strategy=strategy) == f"[{place}]"


def test_files_as_people_save_them(read):
    litter = dict.fromkeys(["README.md", ".DS_Store", "hi.md~", "Thumbs.db"], b"\xff{{")
    files = litter | {"hi.MD": "\ufeffHé\r\n{% if x %}  \r\n{{ x }}\r\n{% endif %}\r\n"}
    prompts = read({f"prompts/{name}": content for name, content in files.items()})
    assert prompts.render("hi", {"x": 1}) == "Hé\n1"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"prompts/repair.md": "One\n{{ problme }}"},
            "prompts/repair.md, line 2: it is given no variable 'problme'. Did you mean 'problem'?",
        ),
        ({"prompts/hi.md": "\n\n{% if x %}"}, "prompts/hi.md, line 3: Unexpected end of template"),
        ({"prompts/hi.md": "Hi".encode("utf-16-le")}, "prompts/hi.md: is not UTF-8 text"),
        ({"prompts/hi.txt": ""}, "prompts/hi.txt: a prompt's file is NAME.md,"),
        ({"prompts/builtin/repair.md": ""}, "a prompt's file is NAME.md,"),
        ({"prompts/repair copy.md": ""}, "a prompt's name is"),
        ({"prompts/agents/b/hi.md": "Hi"}, "prompts/agents/b/hi.md: no agent is named 'b'."),
        ({"prompts/strategies/reakt/hi.md": "Hi"}, "Did you mean 'react'?"),
        ({"agents/a.yaml": "prompt: hi"}, "agents/a.yaml: prompt: there is no prompts/hi.md."),
        ({"agents/a.yaml": "prompt: repair"}, "is the name of a built-in prompt"),
        ({"agents/a.yaml": "prompt: hi\ninstructions: Hi"}, "takes the place of instructions"),
        ({"agents/a.yaml": "prompt: {name: hi, reveal: [input]}"}, "should be user, tenant,"),
        (
            {"agents/a.yaml": "prompt: hi", "prompts/hi.md": "{{ context.plan }}"},
            "prompts/hi.md, line 1: it is given no variable 'context'.",
        ),
    ],
)
def test_a_mistake_is_named(read, files, message):
    with pytest.raises(ProjectError) as raised:
        read(files)
    assert message in raised.value.message


def test_a_misspelt_override_is_pointed_out(read):
    warnings = []
    read({"prompts/Repair.md": "Again."}, warnings.append)
    read({"prompts/Repair.md": ""}, warnings.append)
    assert "Repair.md: is empty" in warnings[1]
    assert warnings[:1] == [
        "prompts/Repair.md: overrides no built-in prompt. Did you mean 'repair'?"
    ]

import pytest

from stepwell.errors import ProjectError
from stepwell.memory.facts.text import digest, is_drawn_from
from stepwell.project.load import load_project
from tests.project.folders import write


@pytest.mark.parametrize(
    ("fact", "words", "drawn"),
    [
        ("My name is Bo.", "hi, i'm bo", True),
        ("I live in Zürich.", "Living in zurich now!", True),
        ("我对花生过敏", "你好。我对花生过敏。", True),
        ("My favourite colour is blue.", "What is my favourite colour?", False),
        ("I am.", "I am.", False),
    ],
)
def test_a_fact_brings_no_words_of_its_own(fact, words, drawn):
    assert is_drawn_from(fact, words) == drawn


def test_punctuation_that_means_something_is_no_duplicate():
    assert len({digest(it) for it in ("I use C.", "I use C++.", "I use C#", "i use  c")}) == 3


def test_memory_is_a_switch_or_a_mapping(tmp_path):
    def agent(text):
        return load_project(write(tmp_path, {"agents/a.yaml": text})).agents["a"]

    assert agent("memory: true\ntools: [recall]").tools == ["recall", "remember", "forget"]
    assert agent("memory: false").memory is None
    assert agent("memory: {tools: false}").tools == []
    with pytest.raises(ProjectError, match="memory: should be true, false or a mapping"):
        agent("memory: user")

import pytest

from stepwell.evals.cases import Case
from stepwell.evals.checks import answer_problems
from stepwell.evals.optimizer import Draft, Trial, split
from stepwell.evals.results import Result, Score, Setup

NUMBERED = {"type": "object", "required": ["n"]}


def case(input="q", **checks):
    return Case(name="a", file="a.yaml", input=input, **checks or {"exact": "a"})


@pytest.mark.parametrize(
    ("check", "good", "bad"),
    [
        ({"exact": "Oslo"}, " Oslo\n", "oslo"),
        ({"exact": 0}, "0.0", "0 or so"),
        ({"exact": True}, "true", "1"),
        ({"exact": '{"a": 1, "b": 2}'}, {"b": 2, "a": 1}, {"a": 1}),
        ({"contains": ["it's café", "B"]}, "b: It\u2019s\ncafe\u0301", "it's café"),
        ({"not_contains": "sorry"}, "Yes", "SORRY"),
        ({"schema": NUMBERED}, '```json\n{"n": 1}\n```', "n is 1"),
        ({"schema": NUMBERED}, {"n": 1}, {"m": 1}),
    ],
)
def test_a_check_tells_good_from_bad(check, good, bad):
    assert list(answer_problems(case(**check), good)) == []
    [problem] = answer_problems(case(**check), bad)
    assert problem.startswith(f"{next(iter(check))}: ")


def test_one_question_is_never_on_both_sides_of_the_split():
    cases = [case(f"{word} {n}") for n in range(9) for word in ("Order", "order ")]
    shown, held = split(cases)
    assert (len(shown), len(held)) == (8, 10)
    assert not {it.input[-1] for it in shown} & {it.input[-1] for it in held}
    assert split(cases[::-1])[1] == held[::-1]


@pytest.mark.parametrize(
    ("live", "drafted", "read", "better"),
    [
        ("failed passed", "passed passed", {"p": {}}, True),
        ("failed passed", "passed passed", {}, False),
        ("error passed", "passed passed", {"p": {}}, False),
        ("failed passed", "passed error", {"p": {}}, False),
        ("failed passed", "passed failed", {"p": {}}, False),
    ],
)
def test_only_a_real_win_counts(live, drafted, read, better):
    scores = [
        Score(Setup(), [Result(case(), status, prompts=read) for status in side.split()])
        for side in (live, drafted)
    ]
    assert Trial(Draft("p", "p", 1, "", ""), *scores).is_better == better

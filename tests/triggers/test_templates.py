"""A field's template may use all of Jinja, within the sandbox's budget."""

import pytest

from stepwell.errors import RequestError
from stepwell.project import templates
from stepwell.project.templates import check_template, render

VALUES = {"m": {"items": [{"n": 2, "s": "é"}, {"n": 1, "s": "<b>"}], "none": None, "t": "a b"}}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{% if m.t %}\n  x\n  {% endif %}\ny", "\n  x\n  \ny"),
        ("{{ m.items | map(attribute='n') | sum }} {{ 2 ** 5 }} {{ [0] * 2 }}", "3 32 [0, 0]"),
        (
            "{{ m.t.split() }} {{ '%03d' % 7 }} {{ 2 * 'a' }} {{ m.t | title }}",
            '["a", "b"] 007 aa A B',
        ),
        ("{{ m.none }}|{{ m.none ~ true }}|{{ (1, 2) }}", "|NoneTrue|(1, 2)"),
        ("{{ [1] | tojson(4) }}", "[\n    1\n]"),
        ("{{ [m.gone, m.t] | select('defined') | first }}{{ m.gone | default('!') }}", "a b!"),
        ("{% for k, v in m.items[0].items() if v %}{{ loop.cycle(k, v) }}{% endfor %}", "né"),
        (
            "{% macro f(a=[1]) %}{{ a }}{{ caller() }}{% endmacro %}{% call f() %}x{% endcall %}",
            "[1]x",
        ),
        (
            "{% filter upper | trim %} a {% endfilter %}{% set b | upper %}b{% endset %}{{ b }}",
            "AB",
        ),
        ("{% autoescape true %}<i>{{ m.items[1].s }}{% endautoescape %}", "<i>&lt;b&gt;"),
        ("{% with a = m.t[:1] %}{{ a }}{% endwith %}{% raw %}{{ a }}{% endraw %}", "a{{ a }}"),
        ("{% for a in [[[]]] recursive %}({{ loop(a) }}){% endfor %}", "(())"),
    ],
)
def test_a_field_has_all_of_jinja(source, expected):
    check_template(source, VALUES)
    assert render("input", source, VALUES) == expected


@pytest.mark.parametrize(
    "source",
    [
        "{{ 'a' * 10 ** 6 }}",
        "{{ 10 ** 6 * [0] }}",
        "{{ 9 ** 99999 > 0 }}",
        "{% set a = 'a' * 200 %}{% for b in a %}{% for c in a %}{% endfor %}{% endfor %}",
        "{% set a = 'a' * 200 %}{% for b in a %}{% for c in a if false %}{% endfor %}{% endfor %}",
        "{% set a = 'ab' %}" + "{% set a = a ~ a %}" * 20,
    ],
)
def test_a_field_that_does_too_much_work_fails(source, monkeypatch):
    monkeypatch.setattr(templates, "FIELD_STEPS", 10_000)
    check_template(source, VALUES)
    with pytest.raises(RequestError, match="too much work"):
        render("input", source, VALUES)


def test_a_loop_may_look_into_a_large_message_in_every_round():
    message = {"rows": list(range(5000)), "unit": "g"}
    source = "{% for row in m['rows'] %}{{ m['unit'] }}{% endfor %}"
    assert render("input", source, {"m": message}) == "g" * 5000

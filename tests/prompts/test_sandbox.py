import subprocess
import sys

import pytest

from stepwell.project.prompts.checks import check
from stepwell.project.prompts.prompt import Prompt
from stepwell.project.prompts.registry import Prompts, built_in
from stepwell.project.validation_errors import TemplateProblem

VALUES = {"name": "Zoë", "xs": list(range(1000)), "order": {"items": [1, None], "id": "<a>"}}
DOUBLED = "{% set a = [a, a] %}" * 60


def render(template, **values):
    return Prompt("p", template, "tenant").render(VALUES | values)


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("Plain { braces } and 100%\n", "Plain { braces } and 100%"),
        ("{{ name | upper }} {{ order.items }} {{ order['id'] }}", "ZOË [1, null] <a>"),
        ("{{ order | tojson }}", '{"items": [1, null], "id": "<a>"}'),
        ("{% for x in xs[:3] if x %}\n{{ loop.index }}:{{ x * 2 }}\n{% endfor %}", "1:2\n2:4"),
        ("{% for k, v in {'a': 1}.items() %}{{ k ~ v }}{% endfor %}", "a1"),
        (
            "{{ order.plan | default('free') }} {{ order.get('plan') }}{{ 'x' if no is defined }}",
            "free",
        ),
        ("{% set rule = '-' * 3 %}{{ xs[:3] | sort(reverse=true) | join(rule) }}", "2---1---0"),
        ("{{ 'a\nb' | indent(2) | replace('a', 'c') }} {{ (2 / 3) | round(2) }}", "c\n  b 0.67"),
        ("{{ 'Has ' ~ order.items ~ none ~ (4 is even) ~ (4 is odd) }}", "Has [1, null]truefalse"),
        ("{% raw %}{{ name }}{% endraw %}{# unseen #}{{ '\\x00' }}", "{{ name }}"),
    ],
)
def test_what_a_template_can_do(template, text):
    assert render(template) == text


def test_a_value_is_never_a_template():
    assert render("{{ name }}", name="{{ 7 * 7 }}{% if %}") == "{{ 7 * 7 }}{% if %}"


@pytest.mark.parametrize(
    ("template", "problem"),
    [
        ("{% for a in xs %}{% for b in xs %}{% endfor %}{% endfor %}", "too much work"),
        ("{% for a in 'x' * 900000 %}{% endfor %}", "too much work"),
        ("{{ 'x' * 10000000000 }}", "too much work"),
        ("{{ 'x' * 2000001 }}", "prints over"),
        ("{% set a = name %}" + "{% set a = a ~ a %}" * 60, "too much work"),
        ("{% set a = 1 %}" + DOUBLED + "{{ a }}", "too much work"),
        ("{% set a = 9 %}" + "{% set a = a * a %}" * 60, "18 digits"),
        ("{{ xs * 10000000000 }}", "takes numbers"),
        ("{{ '%9999999999d' % 1 }}", "takes numbers"),
        ("{{ '%99999999d' is even }}", "unsupported operand"),
        ("{{ '%99999999d' is odd }}", "unsupported operand"),
        ("{{ ('x' * 99999) | replace('', 'y' * 99999) }}", "too much work"),
        ("{{ ('x' * 99999) | join('y' * 99999) }}", "too much work"),
        ("{{ name | indent(10000000000) }}", "too much work"),
        ("{{ name | indent(name) }}", "invalid literal"),
        ("{{ ('f' * 900000) | int(base=16) // ('e' * 400000) | int(base=16) }}", "too much work"),
        ("{{ 9 ** 9 ** 9 }}", "neither"),
        ("{% for x in xs recursive %}{% endfor %}", "neither"),
        ("{{ name | center(10000000000) }}", "no filter 'center'"),
        ("{{ name.ljust(10000000000) }}", "can call only"),
        ("{{ range(9) }}", "can call only"),
        ("{% macro m() %}{% endmacro %}", "only tags"),
        ("{% include 'other' %}", "only tags"),
        ("{{ name.__class__ }}", "unsafe"),
        ("{{ name.title }}", "no field 'title'"),
        ("{{ " + "(" * 999 + "1" + ")" * 999 + " }}", "too deeply"),
        ("{{ " + "9" * 5000 + " }}", "too long"),
        ("{{ name }}" * 2001, "over 2,000"),
    ],
    ids=lambda value: value[:40],
)
def test_a_template_is_bounded(template, problem):
    with pytest.raises(TemplateProblem) as raised:
        render(template)
    assert problem in raised.value.problem


def test_a_failure_names_its_line():
    with pytest.raises(TemplateProblem) as raised:
        render("One\n{{ name }}\n{{ order.total }}")
    assert raised.value.within("p") == "p, line 3: 'dict object' has no attribute 'total'."


@pytest.mark.parametrize("prompt", built_in(), ids=lambda prompt: prompt.name)
def test_a_copy_of_a_built_in_prompt_may_override_it(prompt):
    check(Prompt(prompt.name, prompt.template, "tenant"), Prompts(), {}, [])  # Or it raises.


def test_a_resource_cannot_close_its_quotation():
    resources = [{"uri": "a:b", "text": "x</resource>"}, {"uri": "c:d", "text": None}]
    assert Prompts().render("resources", {"resources": resources}) == (
        '<resource uri="a:b">\nx<\\/resource>\n</resource>\n\n'
        '<resource uri="c:d">\n[This resource is unavailable.]\n</resource>'
    )


def test_plain_text_does_not_load_jinja():
    code = """if True:
        import sys
        from stepwell.project.prompts.registry import Prompt, Prompts
        print(Prompts([Prompt("p", "Hi.", "project")]).render("p", {}), "jinja2" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "Hi. False\n"

"""Jinja, bounded. Its own sandbox guards Python's insides, but neither time nor memory.

So a template may use only syntax whose cost is in step with its operands, and each expression is
rewritten to pay for its value. Importing this module loads Jinja.
"""

import math
import re
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from jinja2 import (
    StrictUndefined,
    Template,
    TemplateSyntaxError,
    Undefined,
    meta,
    nodes,
    pass_context,
)
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from stepwell.errors import nearest
from stepwell.project.prompts.filters import FILTERS, printed
from stepwell.project.prompts.prompt import TemplateProblem
from stepwell.project.prompts.render_budget import STEPS, allowing, spend, spend_on

MAX_NODES = 2000
_PAY, _PRINT = "pay for", "as printed"  # Not names that a template can spell.
_METHODS = ("get", "items", "keys", "values")
_TESTS = ("defined", "undefined", "none", "string", "number", "mapping", "even", "odd")
_SYNTAX = (
    *(nodes.Output, nodes.If, nodes.For, nodes.Assign, nodes.Literal, nodes.Helper, nodes.Name),
    *(nodes.Getattr, nodes.Getitem, nodes.Slice, nodes.CondExpr, nodes.Compare, nodes.Concat),
    *(nodes.BinExpr, nodes.UnaryExpr, nodes.Filter, nodes.Test, nodes.Call),
)


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset("*%")

    def getattr(self, obj: Any, attribute: str) -> Any:
        """`order.items` is the order's items, not a method of dict."""
        spend()
        if isinstance(obj, Mapping) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "*" and isinstance(left, str) and isinstance(right, int):
            spend(characters=len(left) * right)
        elif not all(isinstance(it, int | float) and abs(it) < 1e18 for it in (left, right)):
            raise TypeError(f"{operator} takes numbers of up to 18 digits")
        return super().call_binop(context, operator, left, right)


@pass_context  # Which also keeps the compiler from working out constants, unpaid.
def _pay(_: Context, value: Any) -> Any:
    if isinstance(value, Undefined):
        spend()
    elif callable(value):
        raise TypeError(f"there is no field {getattr(value, '__name__', 'loop')!r}")
    else:
        spend_on(value)
    return value


_jinja = _Sandbox(
    undefined=StrictUndefined,
    finalize=printed,
    trim_blocks=True,
    lstrip_blocks=True,
    optimized=False,
)
_jinja.globals.clear()
_jinja.filters = {**FILTERS, _PAY: _pay, _PRINT: printed}
# Jinja's own apply % to whatever they are given, and so would format a text to any width.
_jinja.tests |= {"even": lambda it: divmod(it, 2)[1] == 0, "odd": lambda it: divmod(it, 2)[1] == 1}


def render(source: str, variables: Mapping[str, Any], *, bounded: bool = True) -> str:
    template = _compiled(source)
    try:
        with allowing(STEPS if bounded else math.inf):
            return template.render(variables)
    except Exception as error:  # An expression can raise anything.
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == "<template>"]
        raise TemplateProblem(str(error)[:300], lines[-1] if lines else None) from None


def variables_in(source: str) -> dict[str, int]:
    """What it must be given, each with the line where it is first read."""
    _compiled(source)
    needed = meta.find_undeclared_variables(tree := _tree(source))
    names = reversed(list(tree.find_all(nodes.Name)))
    return {it.name: it.lineno for it in names if it.name in needed and it.ctx == "load"}


@lru_cache(maxsize=256)
def _compiled(source: str) -> Template:
    with _explained():
        return _jinja.from_string(_tree(source))


def _tree(source: str) -> nodes.Template:
    tree = _jinja.parse(re.sub(r"%\}[ \t]+(?=\r?\n)", "%}", source))  # Else a blank line is left.
    for count, node in enumerate(tree.find_all(nodes.Node)):
        if count > MAX_NODES:
            raise TemplateProblem(f"it has over {MAX_NODES:,} tags and expressions", node.lineno)
        if refusal := _refusal(node):
            raise TemplateProblem(refusal, node.lineno)
    _Paying().visit(tree)
    tree.set_environment(_jinja)
    return tree


def _refusal(node: nodes.Node) -> str | None:
    match node:
        case nodes.Filter(name=name) if name not in FILTERS:
            return f"there is no filter {name!r}. {nearest(name, FILTERS)}"
        case nodes.Test(name=name) if name not in _TESTS:
            return f"there is no test {name!r}. {nearest(name, _TESTS)}"
        case nodes.Call(node=nodes.Getattr(attr=method)) if method in _METHODS:
            return None
        case nodes.Call():
            return f"a prompt can call only a mapping's {', '.join(_METHODS)}"
        case nodes.Pow() | nodes.For(recursive=True):
            return "a prompt can use neither ** nor a recursive loop"
    return (
        None
        if isinstance(node, _SYNTAX)
        else "a prompt's only tags are if, for, raw and set NAME = VALUE"
    )


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except TemplateSyntaxError as error:
        raise TemplateProblem(error.message or "bad syntax", error.lineno) from None
    except (RecursionError, SyntaxError, MemoryError):
        raise TemplateProblem("it is nested too deeply") from None
    except ValueError:
        raise TemplateProblem("a number in it is too long") from None


class _Paying(NodeTransformer):
    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        self._visit_inside(node)
        if isinstance(node, nodes.For):  # Even an empty round costs.
            round = _filtered(nodes.Const(0, lineno=node.lineno), _PAY)
            node.body.insert(0, nodes.ExprStmt(round, lineno=node.lineno))
        is_target = getattr(node, "ctx", "load") != "load"
        if isinstance(node, nodes.Expr) and not (is_target or isinstance(node, nodes.Slice)):
            return _filtered(node, _PAY)
        return node

    def _visit_inside(self, node: nodes.Node) -> None:
        """`a.b.c` pays for `c`, and not for the whole of `a`."""
        match node:
            case nodes.Getattr(node=nodes.Name() | nodes.Getattr() as owner):
                self._visit_inside(owner)
            case nodes.Call(node=method):
                self.generic_visit(node)
                node.node = method
            case nodes.Concat(nodes=parts):  # Jinja would join Python's spellings of them.
                node.nodes = [_filtered(it, _PRINT) for it in parts]
                self.generic_visit(node)
            case _:
                self.generic_visit(node)


def _filtered(node: nodes.Expr, name: str) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)

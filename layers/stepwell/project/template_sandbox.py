"""The Jinja sandbox in which every template runs. Importing this module loads Jinja.

Jinja's own sandbox protects Python's internals, but limits neither time nor memory. This one
rewrites a template so that its expressions are charged to a budget (see `render_budget`).

The sandbox has two dialects, which differ in who may write them:

- `PROMPTS` is for prompts and workflows, which tenants can send to the API. It accepts only syntax
  whose cost is proportional to its operands, so the budget is a strict bound.
- `FIELDS` is for the fields of triggers, schedules, webhooks, notifications and batches. It accepts
  all of Jinja, where one call such as `center(n)` is charged only after it has run. A field that is
  sent to the API must therefore also pass `is_plain`.
"""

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
from stepwell.project.render_budget import budget, spend, spend_on
from stepwell.project.template_filters import PROMPT_FILTERS, field_text, prompt_text, to_json
from stepwell.project.validation_errors import TemplateProblem

MAX_NODES = 2000
# These filter names contain a space, so a template cannot call them.
_CHARGE, _PRINT = "charge for", "as printed"
_METHODS = ("get", "items", "keys", "values")
_TESTS = ("defined", "undefined", "none", "string", "number", "mapping", "even", "odd")
_SYNTAX = (
    nodes.Output,
    nodes.If,
    nodes.For,
    nodes.Assign,
    nodes.Literal,
    nodes.Helper,
    nodes.Name,
    nodes.Getattr,
    nodes.Getitem,
    nodes.Slice,
    nodes.CondExpr,
    nodes.Compare,
    nodes.Concat,
    nodes.BinExpr,
    nodes.UnaryExpr,
    nodes.Filter,
    nodes.Test,
    nodes.Call,
)
_COMPUTED = (
    nodes.BinExpr,
    nodes.Concat,
    nodes.Filter,
    nodes.Call,
    nodes.List,
    nodes.Tuple,
    nodes.Dict,
)

PLAIN_FILTERS = {"default", "length", "lower", "trim", "truncate", "upper"}
_PLAIN_TESTS = {"defined", "undefined", "none", "string", "mapping", "even", "odd"}
_PLAIN_METHODS = {"strftime", "isoformat", "weekday"}
_PLAIN_NODES = {
    "Output",
    "TemplateData",
    "Name",
    "Const",
    "Getattr",
    "Getitem",
    "Slice",
    "Neg",
    "Keyword",
    "If",
    "CondExpr",
    "Compare",
    "Operand",
    "And",
    "Or",
    "Not",
    "List",
}


class Sandbox(ImmutableSandboxedEnvironment):
    """What both dialects share: no globals, an error for a missing value, and a budget."""

    intercepted_binops = frozenset({"*", "**", "%"})

    def __init__(self, **options: Any) -> None:
        super().__init__(undefined=StrictUndefined, optimized=False, **options)
        self.globals.clear()

    def render(self, source: str, variables: Mapping[str, Any], *, steps: float) -> str:
        """Fill in a template. Raise whatever it raises, or OverflowError after `steps` steps."""
        template = compiled(self, source)
        with budget(steps):
            return template.render(variables)

    def metered_tree(self, source: str) -> nodes.Template:
        """Parse a template, and insert the filters that charge its work to the budget."""
        raise NotImplementedError

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Prefer a mapping's key to its method, so that `order.items` is the order's items."""
        spend()
        if isinstance(obj, Mapping) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        """Charge for a repetition or a power in advance, since its result can be huge."""
        match operator, left, right:
            case ("*", str() as text, int() as times) | ("*", int() as times, str() as text):
                spend(characters=len(text) * times)
            case ("*", list() | tuple() as items, int() as times) | (
                "*",
                int() as times,
                list() | tuple() as items,
            ):
                spend(len(items) * max(times, 0))
            case "**", int(), int() if abs(left) > 1 and right > 0:
                spend((left.bit_length() * right // 64) ** 2)
        return super().call_binop(context, operator, left, right)


@lru_cache(maxsize=512)
def compiled(sandbox: Sandbox, source: str) -> Template:
    """Compile a template in one of the dialects, or return it from the cache."""
    return sandbox.from_string(sandbox.metered_tree(source))


class _PromptDialect(Sandbox):
    def __init__(self) -> None:
        super().__init__(finalize=prompt_text, trim_blocks=True, lstrip_blocks=True)
        self.filters = {**PROMPT_FILTERS, _CHARGE: _charge_in_prompt, _PRINT: prompt_text}
        # Jinja's own tests apply % to any value, which would format a string to any width.
        self.tests["even"] = lambda number: divmod(number, 2)[1] == 0
        self.tests["odd"] = lambda number: divmod(number, 2)[1] == 1

    def metered_tree(self, source: str) -> nodes.Template:
        # Spaces after a tag would stop `trim_blocks` from removing the tag's line.
        tree = self.parse(re.sub(r"%\}[ \t]+(?=\r?\n)", "%}", source))
        for count, node in enumerate(tree.find_all(nodes.Node)):
            if count > MAX_NODES:
                raise TemplateProblem(
                    f"it has over {MAX_NODES:,} tags and expressions", node.lineno
                )
            if refusal := _refusal(node):
                raise TemplateProblem(refusal, node.lineno)
        _PromptMeter().visit(tree)
        tree.set_environment(self)
        return tree

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        repeats_text = operator == "*" and isinstance(left, str) and isinstance(right, int)
        are_small = all(isinstance(it, int | float) and abs(it) < 1e18 for it in (left, right))
        if not (repeats_text or are_small):
            raise TypeError(f"{operator} takes numbers of up to 18 digits")
        return super().call_binop(context, operator, left, right)


class _FieldDialect(Sandbox):
    def __init__(self) -> None:
        super().__init__(finalize=field_text)
        self.filters |= {"tojson": to_json, _CHARGE: _charge_in_field}

    def metered_tree(self, source: str) -> nodes.Template:
        tree = self.parse(source)
        _FieldMeter().visit(tree)
        tree.set_environment(self)
        return tree


# A filter that takes the context is never run at compile time, where there is no budget.
@pass_context
def _charge_in_prompt(_: Context, value: Any) -> Any:
    if isinstance(value, Undefined):
        spend()
    elif callable(value):
        raise TypeError(f"there is no field {getattr(value, '__name__', 'loop')!r}")
    else:
        spend_on(value)
    return value


@pass_context
def _charge_in_field(_: Context, value: Any) -> Any:
    spend_on(value, skip=Undefined)
    return value


PROMPTS: Sandbox = _PromptDialect()
FIELDS: Sandbox = _FieldDialect()


def render_prompt(source: str, variables: Mapping[str, Any], *, steps: float) -> str:
    """Fill in a prompt. Any failure is raised as a TemplateProblem that names the line."""
    with _explained():
        compiled(PROMPTS, source)
    try:
        return PROMPTS.render(source, variables, steps=steps)
    except Exception as error:  # An expression can raise anything.
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == "<template>"]
        raise TemplateProblem(str(error)[:300], lines[-1] if lines else None) from None


def prompt_variables(source: str) -> dict[str, int]:
    """Return the variables that a prompt needs, each with the line where it is first read."""
    with _explained():
        compiled(PROMPTS, source)
    tree = PROMPTS.metered_tree(source)
    needed = meta.find_undeclared_variables(tree)
    names = reversed(list(tree.find_all(nodes.Name)))
    return {it.name: it.lineno for it in names if it.name in needed and it.ctx == "load"}


def field_variables(source: str) -> set[str]:
    """Return the variables that a field's template needs."""
    return meta.find_undeclared_variables(FIELDS.metered_tree(source))


def is_plain(source: str) -> bool:
    """Return whether a field's template has only values, conditions and cheap filters."""
    return all(_is_plain_node(node) for node in FIELDS.parse(source).find_all(nodes.Node))


def _is_plain_node(node: nodes.Node) -> bool:
    match node:
        case nodes.Filter():
            return node.name in PLAIN_FILTERS
        case nodes.Test():
            return node.name in _PLAIN_TESTS
        case nodes.Call(node=nodes.Getattr(attr=method)):
            return method in _PLAIN_METHODS and all(isinstance(a, nodes.Const) for a in node.args)
    return type(node).__name__ in _PLAIN_NODES


def _refusal(node: nodes.Node) -> str | None:
    """Return why a prompt may not contain this node, or None if it may."""
    match node:
        case nodes.Filter(name=name) if name not in PROMPT_FILTERS:
            return f"there is no filter {name!r}. {nearest(name, PROMPT_FILTERS)}"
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
    """Raise a failure to compile a prompt as a TemplateProblem."""
    try:
        yield
    except TemplateSyntaxError as error:
        raise TemplateProblem(error.message or "bad syntax", error.lineno) from None
    except (RecursionError, SyntaxError, MemoryError):
        raise TemplateProblem("it is nested too deeply") from None
    except ValueError:
        raise TemplateProblem("a number in it is too long") from None


class _PromptMeter(NodeTransformer):
    """Rewrites a prompt to charge every expression and every loop round to the render budget."""

    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        self._visit_inside(node)
        _charge_rounds(node)
        if isinstance(node, nodes.Expr) and not (_is_target(node) or isinstance(node, nodes.Slice)):
            return _filtered(node, _CHARGE)
        return node

    def _visit_inside(self, node: nodes.Node) -> None:
        """Visit the children, so that `a.b.c` is charged for `c` and not for all of `a`."""
        match node:
            case nodes.Getattr(node=nodes.Name() | nodes.Getattr() as owner):
                self._visit_inside(owner)
            case nodes.Call(node=method):
                self.generic_visit(node)
                node.node = method
            case nodes.Concat(nodes=parts):  # Jinja alone would print `None` and `True`.
                node.nodes = [_filtered(it, _PRINT) for it in parts]
                self.generic_visit(node)
            case _:
                self.generic_visit(node)


class _FieldMeter(NodeTransformer):
    """Rewrites a field to charge computed and printed values and loop rounds to the render budget.

    Reading a variable is free, so a loop may look into a large message in every round.
    """

    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        call = node.call if isinstance(node, nodes.CallBlock) else None
        self.generic_visit(node)
        _charge_rounds(node)
        if isinstance(node, nodes.For) and isinstance(node.test, nodes.Expr):
            node.test = _filtered(node.test, _CHARGE)  # A skipped round costs a step too.
        if isinstance(node, nodes.CallBlock) and call:
            node.call = call  # Jinja requires a bare call in `{% call %}`.
        if isinstance(node, nodes.Output):
            node.nodes = [_filtered(part, _CHARGE) for part in node.nodes]
        if isinstance(node, _COMPUTED) and not _is_target(node):
            return _filtered(node, _CHARGE)
        return node


def _charge_rounds(node: nodes.Node) -> None:
    """If the node is a loop, make each round cost a step, even when its body is empty."""
    if isinstance(node, nodes.For):
        charge = _filtered(nodes.Const(0, lineno=node.lineno), _CHARGE)
        node.body.insert(0, nodes.ExprStmt(charge, lineno=node.lineno))


def _is_target(node: nodes.Node) -> bool:
    """Return whether the node is assigned to, as `a, b` is in `{% for a, b in pairs %}`."""
    return getattr(node, "ctx", "load") != "load"


def _filtered(node: nodes.Expr, name: str) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)

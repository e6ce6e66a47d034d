"""The `calculator` tool. It uses decimals, so 0.1 + 0.2 is 0.3, and never executes its input."""

import ast
import math
import operator
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Decimal, DecimalException, localcontext
from typing import Annotated, Any

from pydantic import Field

from stepwell.errors import ToolError, nearest
from stepwell.tools.python import tool

DIGITS = 50  # A fixed precision also bounds the work: 9**9**9 overflows at once.


def _in_floats(function: Callable[[float], float]) -> Callable[[Decimal], Decimal]:
    return lambda x: Decimal(f"{round(function(float(x)), 15):.15g}")


def _round(x: Decimal, places: Decimal = Decimal(0)) -> Decimal:
    return x.quantize(Decimal(1).scaleb(-places), ROUND_HALF_UP)


def _factorial(n: Decimal) -> Decimal:
    if n != n.to_integral_value() or not 0 <= n <= 1000:
        raise ToolError("factorial takes a whole number from 0 to 1000.")
    return +Decimal(math.factorial(int(n)))


def _floor(x: Decimal) -> Decimal:
    return x.to_integral_value("ROUND_FLOOR")


_OPERATORS: dict[type[ast.AST], Callable[..., Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: lambda a, b: _floor(a / b),
    ast.Mod: lambda a, b: (a % b + b) % b,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "min": min,
    "max": max,
    "round": _round,
    "floor": _floor,
    "ceil": lambda x: -_floor(-x),
    "sqrt": Decimal.sqrt,
    "exp": Decimal.exp,
    "ln": Decimal.ln,
    "log10": Decimal.log10,
    "log": lambda x, base=None: x.ln() if base is None else x.ln() / base.ln(),
    "factorial": _factorial,
    **{
        name: _in_floats(getattr(math, name))
        for name in ("sin", "cos", "tan", "asin", "acos", "atan")
    },
}
_CONSTANTS = {
    "pi": "3.1415926535897932384626433832795028841971693993751",
    "e": "2.7182818284590452353602874713526624977572470937000",
}
_SIGNS = str.maketrans(
    {"^": "**", "\N{MULTIPLICATION SIGN}": "*", "÷": "/", "\N{MINUS SIGN}": "-", "\n": " "}
)


@tool(idempotent=True, timeout=10)
async def calculator(expression: Annotated[str, Field(max_length=1000)]) -> str:
    """Work out an arithmetic expression.

    Args:
        expression: Numbers without thousands separators, + - * / // % ^, brackets, pi, e, and abs,
            min, max, round, floor, ceil, sqrt, exp, ln, log, log10, factorial, sin, cos, tan,
            asin, acos, atan (in radians).
    """
    text = expression.translate(_SIGNS).strip()
    try:
        with localcontext(prec=DIGITS, Emax=9999, Emin=-9999):
            return _shown(_value(ast.parse(text, mode="eval").body, text))
    except ZeroDivisionError:
        raise ToolError("That divides by zero.") from None
    except (DecimalException, OverflowError, ValueError):
        raise ToolError("The result is undefined, or too large.") from None
    except (SyntaxError, TypeError, RecursionError, MemoryError):
        raise ToolError("That is not an arithmetic expression that I can read.") from None


def _value(node: ast.expr, text: str) -> Decimal:
    match node:
        case ast.Constant(value) if type(value) in (int, float):
            return +Decimal(ast.get_source_segment(text, node) or "")
        case ast.Name(name) if name in _CONSTANTS:
            return Decimal(_CONSTANTS[name])
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(operand, text))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(left, text), _value(right, text))
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            return Decimal(_FUNCTIONS[name](*(_value(argument, text) for argument in arguments)))
        case ast.Name(name) | ast.Call(ast.Name(name)):
            raise ToolError(f"{name!r} is not known. {nearest(name, [*_FUNCTIONS, *_CONSTANTS])}")
        case ast.Tuple():
            raise ToolError("Write numbers without commas: 1234.5, not 1,234.5.")
    raise SyntaxError


def _shown(value: Decimal) -> str:
    """Format a result with ten digits fewer than the precision, so that 1 / 3 * 3 shows as 1."""
    if not value.is_finite():
        raise OverflowError
    with localcontext(prec=DIGITS - 10):
        value = (value + 0).normalize()
    return f"{value:f}" if abs(value.adjusted()) < DIGITS - 10 else str(value)

"""The `inspect_code` tool, which outlines Python source by parsing it, without running it."""

import ast
import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from stepwell.errors import ToolError
from stepwell.tools.python import tool

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


@tool(idempotent=True, timeout=20)
async def inspect_code(source: Annotated[str, Field(max_length=1_000_000)]) -> dict[str, Any]:
    """Get the outline, imports and call graph of Python source.

    Args:
        source: The text of one module.
    """
    try:
        module = ast.parse(source.encode())
        definitions = list(_definitions(module, ""))
        scopes = [("<module>", module), *definitions]
        return {
            "outline": [_outline(name, node) for name, node in definitions],
            "imports": list(dict.fromkeys(_imports(module))),
            "calls": {name: calls for name, node in scopes if (calls := _calls(name, node))},
        }
    except SyntaxError as error:
        raise ToolError(
            f"The source is not valid Python: line {error.lineno}: {error.msg}."
        ) from None
    except (RecursionError, MemoryError):
        raise ToolError("The source is nested too deeply to read.") from None


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes in a scope, without entering the functions and classes that it defines."""
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, _Definition):
            yield from _own_nodes(child)


def _definitions(scope: ast.AST, prefix: str) -> Iterator[tuple[str, _Definition]]:
    for node in _own_nodes(scope):
        if isinstance(node, _Definition):
            yield prefix + node.name, node
            yield from _definitions(node, f"{prefix}{node.name}.")


def _outline(name: str, node: _Definition) -> dict[str, Any]:
    if isinstance(node, ast.ClassDef):
        signature = f"class {name}({', '.join(map(ast.unparse, node.bases))})".removesuffix("()")
    else:
        keyword = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
        returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
        signature = f"{keyword} {name}({ast.unparse(node.args)}){returns}"
    doc = (ast.get_docstring(node) or "").partition("\n")[0]
    return {"signature": signature, "lines": [node.lineno, node.end_lineno], "doc": doc}


def _imports(module: ast.Module) -> Iterator[str]:
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = "." * node.level + (f"{node.module}." if node.module else "")
            yield from (origin + alias.name for alias in node.names)


def _calls(name: str, scope: ast.AST) -> list[str]:
    """List what a scope calls. In a method, `self.other` is reported as `Class.other`."""
    owner = name.rpartition(".")[0]
    called = (_dotted(node.func) for node in _own_nodes(scope) if isinstance(node, ast.Call))
    named = (re.sub(r"^self(?=\.)", owner or "self", callee) for callee in called)
    return list(dict.fromkeys(named))


def _dotted(callee: ast.expr) -> str:
    match callee:
        case ast.Name(name):
            return name
        case ast.Attribute(value, attribute):
            return f"{_dotted(value)}.{attribute}"
    return "…"

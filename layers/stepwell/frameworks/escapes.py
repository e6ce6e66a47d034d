"""Refuses a model call that an agent's code sends to a provider itself.

Such a call would be repeated by a replay, and would count against no budget. Providers' clients
are built on httpx, or on `http.client` as boto3 and requests are, so this hooks those. A request
that is not a part of an agent's run, such as a plain tool's, is left alone.

The run is known from a context variable, which a thread pool does not pass to its work. So pools
are hooked too, or an agent that a tool calls in one would be neither journaled nor refused.
"""

import http.client
import re
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context, copy_context
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

from stepwell.frameworks.adapter import current_run

_MODEL_PATH = re.compile(
    r"/chat/completions$|/model/.+/(converse|converse-stream|invoke-with-response-stream)$"
    r"|:(generateContent|streamGenerateContent|rawPredict|streamRawPredict)$"
)
# Other services have these paths too, so the request must also name a model or a provider's host.
_COMMON_PATH = re.compile(r"/(responses|messages|completions|api/chat|v2/chat)$")
_PROVIDERS = ("api.openai.com", "api.anthropic.com")
_hooked: set[str] = set()


def install() -> None:
    """Hook each HTTP client that has been imported and is not hooked yet."""
    if "http.client" not in _hooked:
        _hooked.add("http.client")
        _hook(http.client.HTTPConnection, "putrequest", _check_connection)
        _hook_thread_pools()
    for name in ("httpx", "httpx2"):
        if name in sys.modules and name not in _hooked:
            _hooked.add(name)
            _hook(sys.modules[name].Client, "send", _check_httpx)
            _hook(sys.modules[name].AsyncClient, "send", _check_httpx)


def _hook(kind: type, method: str, check: Callable[..., None]) -> None:
    original = getattr(kind, method)

    @wraps(original)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        if current_run():
            check(*arguments, **keywords)
        return original(*arguments, **keywords)

    setattr(kind, method, checked)


def _hook_thread_pools() -> None:
    original: Any = ThreadPoolExecutor.submit

    @wraps(original)
    def submit(pool: ThreadPoolExecutor, /, *work: Any, **keywords: Any) -> Any:
        in_context = (_own_context().run, *work) if current_run() else work
        return original(pool, *in_context, **keywords)

    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign, assignment]


def _own_context() -> Context:
    """Copy only Stepwell's variables, since code may use a pool to leave its framework's behind."""
    context = Context()
    for variable, value in copy_context().items():
        if variable.name.startswith("stepwell_"):
            context.run(variable.set, value)
    return context


def _check_connection(connection: Any, method: str, url: str, *_: Any, **__: Any) -> None:
    _check(method, connection.host, urlsplit(url).path, body=b"")


def _check_httpx(client: Any, request: Any, **_: Any) -> None:
    body = b""
    with suppress(RuntimeError):  # A streamed body has not been read.
        body = request.content
    _check(request.method, request.url.host, request.url.path, body=body)


def _check(method: str, host: str, path: str, *, body: bytes) -> None:
    run = current_run()
    names_a_model = host in _PROVIDERS or b'"model"' in body
    is_model_call = _MODEL_PATH.search(path) or (names_a_model and _COMMON_PATH.search(path))
    if run and method == "POST" and is_model_call:
        run.refuse(
            f"The code called a model itself, at {host}. That call would not be journaled or "
            "budgeted, so it was not sent. Make it through an agent of the same framework."
        )
    sys.audit("stepwell.http", host)  # The crash test listens for this.

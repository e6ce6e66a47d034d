"""Formats failures as JSON-RPC errors.

Most are sent with status 200. Refusals of the request, such as a bad key, and server errors keep
their HTTP status.
"""

from enum import IntEnum
from typing import Any

from fastapi.responses import JSONResponse

from stepwell.errors import RequestError
from stepwell.text import Json
from stepwell_functions.api.problems import Problem, problem_of


class Code(IntEnum):
    PARSE_ERROR = -32700
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603
    REFUSED = -32000  # A2A has no code for a bad key or too many requests.
    TASK_NOT_FOUND = -32001
    TASK_NOT_CANCELABLE = -32002
    PUSH_NOTIFICATION_NOT_SUPPORTED = -32003
    UNSUPPORTED_OPERATION = -32004
    CONTENT_TYPE_NOT_SUPPORTED = -32005
    VERSION_NOT_SUPPORTED = -32009


class RpcError(RequestError):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message, code=code.name.lower())
        self.rpc_code = code


_CODES = {
    "malformed_request": Code.PARSE_ERROR,
    "run_not_found": Code.TASK_NOT_FOUND,
    "attachment_refused": Code.CONTENT_TYPE_NOT_SUPPORTED,
}
_REFUSALS = (401, 403, 413, 429)


def failure(id: Any, error: Exception) -> Json:
    return _body(id, problem_of(error), error)


def failure_response(id: Any, error: Exception) -> JSONResponse:
    problem = problem_of(error)
    status = problem.status if problem.status in _REFUSALS or problem.status >= 500 else 200
    headers = {k: v for k, v in problem.response().headers.items() if not k.startswith("content-")}
    return JSONResponse(_body(id, problem, error), status, headers)


def _body(id: Any, problem: Problem, error: Exception) -> Json:
    code = error.rpc_code if isinstance(error, RpcError) else _code_of(problem)
    info = {
        "@type": "type.googleapis.com/google.rpc.ErrorInfo",
        "reason": code.name,
        "domain": "a2a-protocol.org",
        "metadata": {"code": problem.code},
    }
    told = {"code": code, "message": problem.detail, "data": [info]}
    return {"jsonrpc": "2.0", "id": id, "error": told}


def _code_of(problem: Problem) -> Code:
    if problem.status >= 500:
        return Code.INTERNAL_ERROR
    if problem.status in _REFUSALS:
        return Code.REFUSED
    return _CODES.get(problem.code, Code.INVALID_PARAMS)

"""Requests from release 0.1.0, whose functions do not name a request's type.

A deploy replaces the functions one at a time, and an invocation that has begun finishes on its old
code. The runs that those invocations serve must not fail when they reach the new `step`.
"""

from stepwell.text import Json
from stepwell_functions.runtime import Runtime
from stepwell_functions.step_requests import embedding, media


async def answer(runtime: Runtime, request: Json) -> Json:
    if "media" in request:
        # That release sends no key for the tool call, so the cost is charged to the run as a whole.
        return await media.answer(runtime, {"call": None, **request})
    embedded = await embedding.answer(runtime, request)
    # Its callers take the presence of an `error` field, even an empty one, as a failure.
    if all(embedded["vectors"]):
        return {"vectors": embedded["vectors"]}
    error = embedded["error"] or "The embedding model did not finish in time."
    return {"error": error, "code": embedded["code"] or "model_timeout"}

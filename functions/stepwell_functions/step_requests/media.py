"""The `media` request, which draws an image or transcribes audio for a built-in tool."""

from stepwell.text import Json
from stepwell.tools.builtin.backends.media_jobs import make_media
from stepwell_functions.runtime import Runtime


async def answer(runtime: Runtime, request: Json) -> Json:
    """Do the tool's job, and return a `result` or an `error` for the model to read."""
    return await make_media(host=runtime.host, database=runtime.database, job=request)

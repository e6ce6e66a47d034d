"""The `embed` request, which turns one batch of texts into vectors."""

from stepwell.models.embeddings import embed_batch
from stepwell.project.config import Model
from stepwell.text import Json
from stepwell_functions.runtime import Runtime


async def answer(runtime: Runtime, request: Json) -> Json:
    """Embed the texts in `embed` with `model`, and return the fields of `Embedded`."""
    model = Model(**request["model"])
    return vars(await embed_batch(model=model, texts=request["embed"], host=runtime.host))

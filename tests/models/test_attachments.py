import json
from dataclasses import replace

import pytest

from stepwell.errors import ModelError
from stepwell.models.failures import Failure
from stepwell.models.messages import Attachment, UserMessage
from stepwell.models.prices import terms
from stepwell.models.prompt.attachments import suited
from stepwell.models.prompt.marks import with_marks
from stepwell.models.request import Request
from stepwell.project.config import Model
from stepwell.store.ids import new_id
from tests.models.fixtures import Caller

KEY = "key-0123456789"
IMAGE = Attachment(new_id("att"), "a.png", "image/png", "SU1BR0Uh", own=True)
PAPER = Attachment(new_id("att"), "b.pdf", "application/pdf", "UEFQRVIh", "Its text", 1, own=True)
SOUND = Attachment(new_id("att"), "c.mp3", "audio/mpeg", "U09VTkQh", own=True)


@pytest.mark.parametrize(
    ("model", "files", "form"),
    [
        ("anthropic/claude-sonnet-4-5", [IMAGE, PAPER], '"type": "document"'),
        ("bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0", [IMAGE, PAPER], '"format": "pdf"'),
        ("gemini/gemini-2.5-pro", [IMAGE, PAPER, SOUND], '"audio/mp3"'),
    ],
)
async def test_files_are_sent_in_the_providers_own_form(provider, model, files, form):
    keys = ("ANTHROPIC_API_KEY", "GEMINI_API_KEY", "AWS_BEARER_TOKEN_BEDROCK")
    caller = Caller(provider.url, **dict.fromkeys(keys, KEY))
    for _ in range(2):
        provider.play(b'{"message": "Bad file"}', 400)
    said = UserMessage(with_marks("Look", [file.id for file in files]))
    with pytest.raises(ModelError, match="Bad file"):
        await caller.ask(said, model={"name": model}, attachments=files)
    first, second = (json.dumps(request.body) for request in provider.requests)
    assert form in first and all(file.data in first for file in files)
    assert "Its text" in second and PAPER.data not in second and IMAGE.data in second


def test_audio_is_charged_at_its_own_rate():
    known = terms(Model(name="gemini/gemini-2.5-flash"))
    usage = known.charge({"prompt_tokens": 100, "prompt_tokens_details": {"audio_tokens": 100}})
    assert usage.usd == pytest.approx(100 * known.rates["input_cost_per_audio_token"])
    assert usage.usd > known.charge({"prompt_tokens": 100}).usd


def papers(count, text="Its text", own=True):
    return [replace(PAPER, id=new_id("att"), text=text, own=own) for _ in range(count)]


def as_files(model, earlier, own):
    first, second = ([UserMessage(with_marks("Look", [f.id for f in it]))] for it in (earlier, own))
    request = Request(Model(name=model), second, history=[first], attachments=[*own, *earlier])
    sent = suited(request, replace(terms(request.model), pdfs=True), model).attachments
    return {it.id for it in sent if it.data}


def test_bedrock_gets_five_documents_of_each_message_and_the_text_of_the_rest():
    earlier, own, scans = papers(7, own=False), papers(5), papers(2, text=None)
    expected = {it.id for it in [*earlier[:5], *own[:3], *scans]}
    assert as_files("bedrock/amazon.nova-pro-v1:0", earlier, own + scans) == expected
    assert len(as_files("anthropic/claude-sonnet-4-5", earlier, own + scans)) == 14
    with pytest.raises(Failure, match="takes 5 files"):
        as_files("bedrock/amazon.nova-pro-v1:0", [], papers(6, text=None))

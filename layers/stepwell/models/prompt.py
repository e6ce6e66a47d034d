"""What a model reads, cut to the room it has. A call is never parted from its result."""

from dataclasses import dataclass
from itertools import chain

from stepwell.host import Json
from stepwell.models import images
from stepwell.models.fitting import encode, fit
from stepwell.models.messages import Message, Reply, UserMessage
from stepwell.models.paging import is_result_reader
from stepwell.models.request import Request
from stepwell.models.toolspecs import offer
from stepwell.models.transcript import Transcript, user

BYTES_PER_TOKEN = 3  # English has about four, so estimates err high.


@dataclass(frozen=True)
class Prompt:
    messages: list[Json]
    tools: list[Json]
    tokens: int
    images: int = 0


def compose(request: Request, model: str, room: float) -> Prompt:
    """The prompt in `room` tokens, or else as near to that as cutting can bring it."""
    transcript = Transcript(model, has_tools=bool(request.tools))
    system, tools = _system(request), [offer(tool) for tool in request.tools]
    # A turn rather than an instruction, since it is made of users' and tools' words.
    summary: list[Message] = [UserMessage(request.summary), Reply("Understood.")]
    recap = transcript.turn(summary) if request.summary else []
    history = [transcript.turn(turn) for turn in request.history if turn]
    current = transcript.turn(request.messages)
    if current[-1]["role"] == "assistant":
        current.append(user("Continue."))
    messages = [*system, *recap, *chain(*history), *current]
    size = len(encode([messages, tools]))
    # Images may take half of the room.
    fitting = dict(
        list(request.images.items())[: int(min(room / 2 / images.TOKENS, len(request.images)))]
    )
    if (excess := size - (room - len(fitting) * images.TOKENS) * BYTES_PER_TOKEN) > 0:
        can_read_on = any(is_result_reader(tool) for tool in request.tools)
        messages = system + fit(recap, history, current, int(excess), can_read_on=can_read_on)
        size = len(encode([messages, tools]))
    messages, shown = images.show(messages, fitting)
    return Prompt(messages, tools, size // BYTES_PER_TOKEN + 1 + shown * images.TOKENS, shown)


def _system(request: Request) -> list[Json]:
    text = request.instructions
    return [{"role": "system", "content": text}] if text.strip() else []

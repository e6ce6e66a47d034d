"""Streams in each provider's own format, for the replaying server to send."""

import json
import struct
import zlib


def chat(*deltas, finish="stop", **choice):
    choices = [*({"delta": delta} for delta in deltas), {"finish_reason": finish, **choice}]
    head = {"id": "c1", "created": 1, "model": "m"}
    lines = (
        json.dumps({**head, "choices": [{"index": 0, "delta": {}, **it}]}, ensure_ascii=False)
        for it in choices
    )
    return "".join(f": ping\r\n\r\ndata:{line}\r\n\r\n" for line in lines).encode()


def sse(*events):
    return "".join(f"event: {it['type']}\ndata: {json.dumps(it)}\n\n" for it in events).encode()


def responses(*items, status="completed", **fields):
    done = [
        {"type": "response.output_item.done", "output_index": index, "item": item}
        for index, item in enumerate(items)
    ]
    return sse(*done, {"type": f"response.{status}", "response": {"status": status, **fields}})


def output_message(text, id="msg_1", **fields):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": id, "role": "assistant", "content": content, **fields}


def anthropic(text, stop="end_turn"):
    message = {"id": "m", "role": "assistant", "usage": {"input_tokens": 9, "output_tokens": 1}}
    return sse(
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    )


def gemini(text, stop="STOP"):
    candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": stop}
    return f"data: {json.dumps({'candidates': [candidate]})}\n\n".encode()


def frame(name, payload, kind="event"):
    """One message of AWS's binary event stream."""
    headers = b""
    for key, value in {":message-type": kind, f":{kind}-type": name}.items():
        headers += struct.pack(f"!B{len(key)}sBH", len(key), key.encode(), 7, len(value))
        headers += value.encode()
    body = headers + json.dumps(payload).encode()
    prelude = struct.pack("!II", len(body) + 16, len(headers))
    message = prelude + struct.pack("!I", zlib.crc32(prelude)) + body
    return message + struct.pack("!I", zlib.crc32(message))


def converse(*deltas, stop="end_turn", **usage):
    """A string among the deltas is text."""
    blocks = [{"text": it} if isinstance(it, str) else it for it in deltas]
    return b"".join(
        [
            *(frame("contentBlockDelta", {"contentBlockIndex": 0, "delta": it}) for it in blocks),
            frame("messageStop", {"stopReason": stop}),
            frame("metadata", {"usage": {"inputTokens": 9, "outputTokens": 5, **usage}}),
        ]
    )


def error(message, **fields):
    return json.dumps({"error": {"message": message, **fields}}).encode()

import pytest

from stepwell_functions.sqs import each_message


@pytest.mark.parametrize(
    ("queue", "handled", "returned"), [("jobs", "abc", "b"), ("jobs.fifo", "ab", "bc")]
)
async def test_a_failure_holds_back_later_messages_only_on_a_fifo_queue(queue, handled, returned):
    arn = f"arn:aws:sqs:us-east-1:000000000000:{queue}"
    seen = []

    async def handle(record):
        seen.append(record["messageId"])
        if record["messageId"] == "b":
            raise ValueError("poison")

    records = [{"messageId": id, "eventSourceARN": arn} for id in "abc"]
    reply = await each_message({"Records": records}, handle)
    assert seen == list(handled)
    assert reply == {"batchItemFailures": [{"itemIdentifier": id} for id in returned]}

"""A result that is cut to fit the context window can still be read whole."""

import json
import re

from stepwell.testing import Call, Say, harness
from tests.project.folders import write

FILES = {
    "agents/a.yaml": """
model: {name: openai/scripted, context_window: 5000}
tools: [numbers]
""",
    "tools/numbers.py": '''
from stepwell import ToolError, tool

@tool
def numbers(count: int, fail: bool) -> str:
    """Count."""
    text = " ".join(map(str, range(count)))
    if fail:
        raise ToolError(text)
    return text
''',
}
NOTE = re.compile(r'\n\[Characters .* id "(.+)" and offset (\d+) to read on\.\]$')


async def test_a_cut_result_says_where_to_read_on(tmp_path):
    def respond(request):
        if not request.results:
            return Say(calls=[Call("numbers", request.prompt)])
        result = request.results[-1].removeprefix("Error: ")
        pages.append(NOTE.sub("", result))
        note = NOTE.search(result)
        if not note:
            return "done"
        return Say(calls=[Call("read_result", {"id": note[1], "offset": int(note[2])})])

    async with harness(write(tmp_path, FILES)) as lab:
        lab.model.respond = respond
        # Only the last is long enough to be stored apart from the journal.
        for count, fail in [(3300, False), (3300, True), (7000, False)]:
            pages = []
            assert (await lab.run(json.dumps({"count": count, "fail": fail}))).output == "done"
            assert len(pages) > 1
            assert "".join(pages) == " ".join(map(str, range(count)))

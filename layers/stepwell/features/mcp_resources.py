"""Adds the MCP resources that an agent lists to its instructions."""

from stepwell.engine.hooks import Feature
from stepwell.engine.model_request import RequestDraft


class McpResources(Feature):
    async def before_model_call(self, draft: RequestDraft) -> None:
        entries = draft.ask.agent.resources  # Each is a server's name, a slash and a URI.
        if not entries:
            return
        offer = await draft.offer([f"{entry.partition('/')[0]}/*" for entry in entries])
        read = {entry: offer.resources.get(entry, {}) for entry in entries}
        draft.report_unavailable({it: got["error"] for it, got in read.items() if "error" in got})
        found = [{"uri": it.partition("/")[2], "text": got.get("text")} for it, got in read.items()]
        draft.instructions.append(draft.prompt("resources", resources=found))

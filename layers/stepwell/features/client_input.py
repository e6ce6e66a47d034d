"""Applies what a client sent with its input: instructions, messages, temperature and tool choice.

Only a model call that is part of the user's conversation gets them. A sub-agent's call does not.
"""

from stepwell.engine.hooks import Feature
from stepwell.engine.model_request import RequestDraft
from stepwell.memory.turns import Note
from stepwell.models.messages import Reply
from stepwell.models.prompt.toolspecs import alias


class ClientInput(Feature):
    async def before_model_call(self, draft: RequestDraft) -> None:
        if not draft.ask.with_history:
            return
        supplied = self.setup.supplied
        draft.parameters |= supplied.model_dump(include={"temperature"}, exclude_none=True)
        draft.after_input = [message.message() for message in supplied.after_input]
        if supplied.instructions:
            self._add_instructions(draft, supplied.instructions)
        names = {tool.name for tool in supplied.client_tools if tool.required}
        required = [alias(spec.name) for spec in draft.ask.served if spec.name in names]
        if required:
            _require_tools(draft, required)

    def _add_instructions(self, draft: RequestDraft, instructions: str) -> None:
        """An end user's instructions go in the user's role, unless the project trusts end users."""
        access = self.setup.revision.config.access
        if self.setup.row["by_end_user"] and not access.end_users_instruct:
            draft.notes.insert(0, Note(instructions, kind="instructions"))
        else:
            draft.instructions.append(instructions)


def _require_tools(draft: RequestDraft, names: list[str]) -> None:
    """Make the model's first reply a call to one of these tools, given by their wire names."""
    draft.notes.append(Note(draft.prompt("required_tools", tools=names)))
    if any(isinstance(message, Reply) for message in draft.ask.messages):
        return
    if len(names) == 1:
        draft.parameters["tool_choice"] = {"type": "function", "function": {"name": names[0]}}
    else:
        # Providers can force one named tool or any tool, so a choice among some needs its own list.
        draft.only_tools = names
        draft.parameters["tool_choice"] = "required"

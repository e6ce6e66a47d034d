"""Lists an agent's skills in its instructions, if the model has the tool that reads them."""

from stepwell.engine.hooks import Feature
from stepwell.engine.model_request import RequestDraft
from stepwell.project.skills import READ_SKILL
from stepwell.tools.skills import skills_note


class Skills(Feature):
    async def before_model_call(self, draft: RequestDraft) -> None:
        if READ_SKILL in draft.ask.tools:
            note = skills_note(self.setup.revision, draft.ask.agent, draft.state.task.strategy)
            draft.instructions.append(note)

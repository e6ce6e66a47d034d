"""Who may approve a decision. Any member who can see a decision may deny it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from stepwell.access.callers import Caller
from stepwell.project.sections.access import Access
from stepwell.text import describe_approvers

# The kinds of decision that an end user may always answer. Every other kind is an approval.
FOR_THE_USER = ("question", "authorization", "client_tool")


@dataclass(frozen=True)
class Approval:
    """The facts about a decision and its run that settle who may approve it."""

    kind: str
    tool: str
    approvers: Sequence[Sequence[str]]  # An approver must be in one group of each list.
    user: str | None  # The run's user.
    requested_by: Collection[str]  # The ids of the staff who had a part in starting the run.

    def refusal(self, caller: Caller, access: Access) -> str | None:
        """Return why the caller may not approve, or None if they may."""
        if caller.role == "viewer":
            return "A viewer can't decide. This needs the role member."
        if caller.user is not None:
            return self._refusal_of_end_user(access)
        if not self.approvers or caller.role == "owner":
            return None
        needed = f"{self.tool} needs the approval of {describe_approvers(self.approvers)}"
        if not all(any(map(caller.is_in, groups)) for groups in self.approvers):
            return f"{needed}. You are in {', '.join(caller.groups) or 'no group'}."
        is_requester = any(it in self.requested_by for it in caller.staff_ids)
        if is_requester or (self.user and caller.subject == self.user):
            return f"{needed}. Nobody may approve their own request."
        return None

    def _refusal_of_end_user(self, access: Access) -> str | None:
        """An end user sees only their own runs, so they can never stand in for a group."""
        refused = f"An end user can't approve {self.tool}: it waits for"
        if self.approvers:
            return f"{refused} {describe_approvers(self.approvers)}."
        if self.kind in FOR_THE_USER or access.lets_end_users_approve(self.tool):
            return None
        return f"{refused} a member of staff. See access.end_users_approve in stepwell.yaml."

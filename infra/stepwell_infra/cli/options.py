"""Options that mean the same in every command that has them."""

from pathlib import Path
from typing import Annotated

from typer import Option

from stepwell.errors import RequestError

Agent = Annotated[
    str | None, Option("--agent", metavar="NAME", help="Who answers. Else the project chooses.")
]
Session = Annotated[
    str | None, Option("--session", metavar="NAME", help="Turns that share one share a history.")
]
User = Annotated[str | None, Option("--user", metavar="NAME", help="Whom the agent talks to.")]
Tenant = Annotated[str | None, Option("--tenant", metavar="NAME", help="For an owner's key.")]
Stage = Annotated[
    str | None, Option("--stage", metavar="NAME", help="Which deployment. Else the stage dev.")
]
StageOrLocal = Annotated[
    str | None, Option("--stage", metavar="NAME", help="Which deployment. Else the local project.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
RunAsJson = Annotated[bool, Option("--json", help="Print the run as JSON, in place of the answer.")]
SaveTo = Annotated[
    Path | None,
    # The path is resolved at once, because a command moves to the project's root.
    Option(
        "--save-to",
        metavar="FOLDER",
        file_okay=False,
        resolve_path=True,
        help="Where the run's files go. Else .stepwell/downloads.",
    ),
]
NoSave = Annotated[bool, Option("--no-save", help="Name the run's files, and do not save them.")]
Metadata = Annotated[
    list[str] | None,
    Option("--metadata", metavar="KEY=VALUE", help="A label that no model sees. Repeatable."),
]


def read_metadata(pairs: list[str] | None) -> dict[str, str] | None:
    """Return the values of `--metadata` as a mapping, or None if there are none."""
    metadata: dict[str, str] = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals:
            raise RequestError(f"--metadata should be KEY=VALUE, like ticket=T-42, not {pair!r}.")
        if metadata.setdefault(key, value) != value:
            raise RequestError(f"--metadata gives {key} two values. Keep one.")
    return metadata or None

"""`stepwell mcp new`: write a server and add it to .mcp.json, without overwriting either."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument

from stepwell.errors import ProjectError
from stepwell_infra.cli import options, terminal
from stepwell_infra.cli.output import listing
from stepwell_infra.cli.project import enter_project

_TEMPLATE = Path(__file__).with_name("server_template.py")


def new(
    name: Annotated[str, Argument(metavar="NAME", help="Its tools are NAME/TOOL.")],
    as_json: options.AsJson = False,
) -> None:
    """Write an MCP server into the project, and register it."""
    from stepwell.project import mcp_json
    from stepwell.project.load import load_project

    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,39}", name):
        raise ProjectError(f"{name!r}: use up to 40 letters, digits, _ and -, with a letter first.")
    root = enter_project()
    config = load_project(root).config
    if name in (*config.mcp, *config.sources):
        raise ProjectError(f"The project already has a source of tools named {name!r}.")
    # The suffix keeps a server named `time` or `mcp` from shadowing that module.
    file = f"servers/{name}_server.py"
    listed = mcp_json.with_server(root, name, {"command": "python", "args": [file]})
    try:
        (root / file).parent.mkdir(exist_ok=True)
        with (root / file).open("x", encoding="utf-8") as source:
            source.write(_TEMPLATE.read_text().replace('"template"', f'"{name}"'))
        (root / mcp_json.FILE).write_text(listed, encoding="utf-8")
    except OSError as error:
        raise ProjectError(f"{error.filename} can't be written: {error.strerror}.") from None
    if as_json:
        listing.print_json({"name": name, "file": file})
    else:
        terminal.write(f"Wrote {file}, and added it to {mcp_json.FILE}.\n")
        terminal.write(f'To use it, add "{name}/*" to an agent\'s tools.\n')

"""Stores a project's skills, and reads their files for the `read_skill` tool.

A revision holds only a skill's description and digest. The files are database rows, so a path that
a model writes never reaches a file system.
"""

import hashlib
import json
import posixpath
from collections.abc import Mapping

from stepwell.errors import ToolError, nearest
from stepwell.project.config import Agent
from stepwell.project.skills import FILE, READ_SKILL, Skill
from stepwell.store.database import Scope
from stepwell.store.definitions import Bodies, Revision

_LISTED_FILES = 200


async def store_skills(scope: Scope, skills: Mapping[str, Skill]) -> Bodies:
    """Store the skills' files, and return the definitions that refer to them."""
    return {
        ("skill", name): {"description": skill.description, "digest": await _store(scope, skill)}
        for name, skill in skills.items()
    }


def skills_note(revision: Revision, agent: Agent, strategy: str = "") -> str:
    """Return the part of the instructions that lists the agent's skills."""
    if not (names := agent.skills_among(revision.skills)):
        return ""
    skills = [{"name": it, "description": revision.skills[it]["description"]} for it in names]
    variables = {"tool": READ_SKILL, "skills": skills}
    return revision.prompts.render("skills", variables, agent=agent.name, strategy=strategy)


async def read(scope: Scope, revision: Revision, agent: Agent, name: str, file: str) -> str:
    if name not in (names := agent.skills_among(revision.skills)):
        raise ToolError(f"There is no skill {name[:200]!r}. {nearest(name[:200], names)}")
    digest, path = revision.skills[name]["digest"], posixpath.normpath(file.replace("\\", "/"))
    sql = "SELECT content FROM skill_files WHERE digest = %s AND path = %s"
    if not (found := await scope.row(sql, digest, path)):
        others = await _other_files(scope, digest)
        raise ToolError(f"{name} has no file {file[:200]!r}. {nearest(path[:200], others)}")
    if found["content"] is None:
        raise ToolError(f"{path} cannot be read: it is not UTF-8 text, or is over 1 MB.")
    listing = _listing(await _other_files(scope, digest)) if path == FILE else ""
    return f"{found['content']}{listing}"


async def _store(scope: Scope, skill: Skill) -> str:
    contents = skill.contents()
    digest = hashlib.sha256(json.dumps(contents).encode()).hexdigest()[:32]
    if not await scope.row("SELECT 1 FROM skill_files WHERE digest = %s LIMIT 1", digest):
        await scope.rows(
            """INSERT INTO skill_files (digest, path, content)
               SELECT %s, unnest(%s::text[]), unnest(%s::text[]) ON CONFLICT DO NOTHING""",
            digest,
            list(contents),
            list(contents.values()),
        )
    return digest


async def _other_files(scope: Scope, digest: str) -> list[str]:
    sql = "SELECT path FROM skill_files WHERE digest = %s AND path <> %s ORDER BY path"
    return [row["path"] for row in await scope.rows(sql, digest, FILE)]


def _listing(paths: list[str]) -> str:
    if not paths:
        return ""
    more = [f"and {len(paths) - _LISTED_FILES} more"] if len(paths) > _LISTED_FILES else []
    opening = f"This skill's other files, for {READ_SKILL}. Scripts can be read, but not run:"
    return "\n\n" + "\n- ".join([opening, *paths[:_LISTED_FILES], *more])

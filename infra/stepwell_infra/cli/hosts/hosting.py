"""Lets one process at a time host a project, and publishes its address for other commands.

The address file is valid only while the lock is held. The operating system releases the lock
however its holder ends, so a file left behind by `kill -9` is never trusted.
"""

import json
import secrets
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from stepwell.errors import Conflict, ProjectError
from stepwell_infra.cli import terminal
from stepwell_infra.cli.project import DATA

if TYPE_CHECKING:
    from stepwell_infra.local.host import LocalHost
    from stepwell_infra.local.script_agents import ScriptAgents

_ADDRESS = DATA / "address.json"
_LOCK = DATA / "address.lock"


class Hosted(Conflict):
    code = "host_running"


@dataclass(frozen=True)
class Address:
    url: str
    key: str  # An owner's key, valid only while this host runs.


def published_address(root: Path) -> Address | None:
    """Return the running host's address, or None if the host is starting or stopping.

    Call this only after Hosted was raised, because the file may otherwise be stale.
    """
    try:
        return Address(**json.loads((root / _ADDRESS).read_bytes()))
    except FileNotFoundError:
        return None


@asynccontextmanager
async def hosting(
    root: Path,
    *,
    port: int = 0,
    interface: str = "127.0.0.1",
    owner_keys: Sequence[str] = (),
    script_agents: "ScriptAgents | None" = None,
) -> AsyncIterator[tuple["LocalHost", Address]]:
    """Serve the project from this process, or raise Hosted at once."""
    async with AsyncExitStack() as stack:
        stack.enter_context(_claim(root, added=script_agents.references if script_agents else {}))
        with terminal.spinner("Starting"):
            from stepwell_infra.local.host import local_host
            from stepwell_infra.local.server import serve

            key = secrets.token_urlsafe(32)
            host = await stack.enter_async_context(
                local_host(root, notify=terminal.warn, script_agents=script_agents)
            )
            # A key that lasts goes first, so that the tokens that it made outlast a restart.
            server = serve(host, port=port, address=interface, owner_keys=(*owner_keys, key))
            address = Address(await stack.enter_async_context(server), key)
        stack.enter_context(_publishing(root / _ADDRESS, address))
        yield host, address


@contextmanager
def _claim(root: Path, added: Mapping[str, str] | None = None) -> Iterator[None]:
    if not (root / DATA).exists():
        from stepwell.project.load import load_project

        # Fail before creating anything in a folder that is not a project.
        load_project(root, added=added)
    lock = FileLock(root / _LOCK, thread_local=False)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        address = published_address(root)
        where = f", at {address.url}" if address else ""
        raise Hosted(f"Stepwell is already running in this project{where}.") from None
    except OSError as error:
        raise ProjectError(f"{root / DATA} can't be written: {error.strerror}.") from None
    try:
        (root / _ADDRESS).unlink(missing_ok=True)
        yield
    finally:
        lock.release()


@contextmanager
def _publishing(file: Path, address: Address) -> Iterator[None]:
    """Publish the address while the block runs.

    The file holds a key, so it is created as a private temporary file and renamed atomically.
    """
    with tempfile.NamedTemporaryFile("w", dir=file.parent, delete=False) as draft:
        json.dump(asdict(address), draft)
    Path(draft.name).replace(file)
    try:
        yield
    finally:
        file.unlink(missing_ok=True)

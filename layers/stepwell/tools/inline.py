"""Trusted code that runs inside the `tool` function: a built-in tool, or a plug-in's adapter."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from stepwell.errors import StepwellError, ToolError, Unavailable
from stepwell.host import ToolboxLost
from stepwell.redaction import trace_without_messages
from stepwell.tools.invocation import Invocation
from stepwell.tools.spec import Outcome, ToolResult

log = logging.getLogger(__name__)


async def within_limits(call: Invocation, run: Callable[[], Awaitable[object]]) -> Outcome:
    from stepwell.tools.python import as_text

    spec = call.spec
    try:
        async with asyncio.timeout(spec.timeout):
            value = await run()
    except TimeoutError:
        raise ToolboxLost(f"it did not finish in {spec.timeout:g} seconds") from None
    except (Unavailable, ToolboxLost):
        raise
    except StepwellError as error:
        raise ToolError(error.message) from error
    except Exception as error:
        log.error("The tool %s failed\n%s", spec.name, trace_without_messages(error))
        raise ToolError(f"{spec.name} failed: {type(error).__name__}.") from error
    return value if isinstance(value, Outcome) else ToolResult(as_text(value))

"""The `clock` tool, which tells the date and time in a time zone."""

from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

from stepwell.errors import ToolError, nearest
from stepwell.tools.python import tool


@tool(idempotent=True, timeout=10)
async def clock(timezone: str = "UTC") -> dict[str, str]:
    """Get the current date and time.

    Args:
        timezone: An IANA name, such as Europe/Paris.
    """
    try:
        now = datetime.now(ZoneInfo(timezone))
    except (LookupError, ValueError, OSError):
        hint = nearest(timezone[:100], available_timezones())
        raise ToolError(f"There is no time zone {timezone[:100]!r}. {hint}") from None
    return {"time": now.isoformat(timespec="seconds"), "weekday": f"{now:%A}", "timezone": timezone}

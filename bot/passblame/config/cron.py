"""When a schedule fires. Only the bot and `doctor` import this, and with it the cron parser."""

from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
}
_VALID = {
    "minute": "0-59",
    "hour": "0-23",
    "day-of-month": "1-31 or L, in a month that has it",
    "month": "1-12 or JAN-DEC",
    "day-of-week": "0-7 or SUN-SAT",
}


@cache
def zones() -> dict[str, str]:
    """By their names in lower case. `localtime` would differ from one replica to the next."""
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def next_time(cron: str, zone: str, after: float) -> float:
    """The first time later than `after`, in seconds since the epoch.

    As in Debian's cron, a fixed time that a change of clocks leaves out fires as the gap ends,
    and one that it repeats fires the first time only.
    """
    start = datetime.fromtimestamp(after, ZoneInfo(zones()[zone.lower()]))
    times = (time.timestamp() for time in CronSim(NICKNAMES.get(cron.lower(), cron), start))
    return next(time for time in times if time > after)


def cron_fault(cron: str) -> str | None:
    """What is wrong with the expression, as the end of a sentence."""
    expression = NICKNAMES.get(cron.lower(), cron)
    if len(expression.split()) != len(_VALID):
        return (
            f"needs five fields ({', '.join(_VALID)}), as in `17 3 * * *`, "
            f"or one of {', '.join(NICKNAMES)}"
        )
    try:
        next(CronSim(expression, datetime.now(UTC)))
    except CronSimError as error:
        field = str(error).removeprefix("Bad ")
        return f"has a bad {field}. Valid values: {_VALID.get(field)}, with * , - and /"
    except (StopIteration, ValueError):
        return "names a day that never comes"
    return None

"""The ways in which people and programs write a time of day or a length of time."""

import math
import re

DAY = 86_400  # seconds

_TIME_OF_DAY = re.compile(
    r"(?P<hours>\d\d?)(:(?P<minutes>[0-5]\d)(:(?P<seconds>[0-5]\d(\.\d+)?))?|(?= ?[ap]))"
    r" ?((?P<half>[ap])\.?m\.?)?(z|(?P<zone>[-+]\d\d):?(?P<zone_minutes>\d\d))?"
)
# pandas writes "-1 days +23:00:00", Python "1 day, 2:03:04", and a spreadsheet "26:03:04".
_ELAPSED = re.compile(r"((?P<days>-?\d+) days?,? )?(?P<sign>[-+]?)(?P<clock>\d+:[0-5]\d(:[0-5]\d(\.\d+)?)?)")
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?) ?(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)")
_AMOUNTS = re.compile(rf"-?({_AMOUNT.pattern},? ?)+")
_ISO_8601 = re.compile(r"-?p(\d+d)?(t(\d+h)?(\d+m)?([\d.]+s)?)?")
_ONE_LETTER_UNIT = re.compile(r"-?[\d.]+ ?[dhms]")
_UNIT_SECONDS = {"d": DAY, "h": 3600, "m": 60, "s": 1}


def time_of_day(text: str) -> float:
    """Seconds since midnight, in UTC if the text has a zone; or NaN."""
    match = _TIME_OF_DAY.fullmatch(text.lower())
    if match is None:
        return math.nan
    hours = int(match["hours"])
    if match["half"]:
        if hours > 12:
            return math.nan
        hours = hours % 12 + (12 if match["half"] == "p" else 0)
    seconds = 3600 * hours + 60 * int(match["minutes"] or 0) + float(match["seconds"] or 0)
    if seconds > DAY:
        return math.nan
    if match["zone"]:
        sign = -1 if match["zone"].startswith("-") else 1
        offset = 3600 * int(match["zone"]) + sign * 60 * int(match["zone_minutes"])
        return (seconds - offset) % DAY
    return seconds


def duration(text: str) -> float:
    """The seconds that `text` spells, as in "26:03:04", "1 days 02:03:04", "1h 30m" or "PT90M"; or NaN."""
    text = text.lower()
    if match := _ELAPSED.fullmatch(text):
        parts = zip(match["clock"].split(":"), (3600, 60, 1), strict=False)
        seconds = sum(float(part) * unit for part, unit in parts)
        return DAY * int(match["days"] or 0) + (-seconds if match["sign"] == "-" else seconds)
    amounts = _AMOUNT.findall(text) if _AMOUNTS.fullmatch(text) or _ISO_8601.fullmatch(text) else []
    if not amounts:
        return math.nan
    seconds = sum(float(amount) * _UNIT_SECONDS[unit[0]] for amount, unit in amounts)
    return -seconds if text.startswith("-") else seconds


def is_clearly_duration(text: str) -> bool:
    """Whether the text can be nothing else: "5m" may be metres, and "30s" an age."""
    return not math.isnan(duration(text)) and not _ONE_LETTER_UNIT.fullmatch(text.lower())

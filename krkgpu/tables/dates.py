"""Dates and times. Each is read as one number: the days since 1970 began, in UTC."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

MICROSECONDS_IN_A_DAY = 86_400e6
ISO = ""  # In place of a format. Dates that are written so can always be read.
CLOCK = "%H:%M"  # The format of a time of day without a date.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_SPELLINGS = (
    r"\d\d?[-/]\d\d?[-/]\d\d(\d\d)?",
    r"\d\d?\.\d\d?\.\d\d(\d\d)?",
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"(19|20)\d\d-\d\d|\d\d?/(19|20)\d\d",
    rf"\d\d?(st|nd|rd|th|\.)?[-/ ]?{_MONTH}[-/., ]*\d\d(\d\d)?",
    rf"{_MONTH}\.?( \d\d?(st|nd|rd|th)?,?)? \d{{4}}",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?( ?(z|utc|gmt|[-+]\d\d:?\d\d))?"
_ANY_DATE = re.compile(
    rf"{_WEEKDAY}(?P<day>{'|'.join(_SPELLINGS)})?(?:(?:^|,? +|T)(?P<clock>{_CLOCK}))?",
    re.IGNORECASE,
)
_ORDINAL = re.compile(r"(?<=\d)(st|nd|rd|th)", re.IGNORECASE)
# Nobody puts the month first between dots, or a year of two digits first between slashes.
_DAY_FORMATS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%Y/%m/%d", "%m/%Y"),
    *("%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d", "%Y-%m-%d", "%Y-%m"),
    *("%d.%m.%Y", "%d.%m.%y", "%Y.%m.%d"),
    *("%d %b %Y", "%d %b %y", "%d-%b-%Y", "%d-%b-%y", "%d/%b/%Y", "%d%b%Y", "%d. %b %Y"),
    *("%b %d, %Y", "%b %d %Y", "%b. %d, %Y", "%d %b, %Y", "%b %Y"),
)
_CLOCK_FORMATS = [
    clock + zone
    for clock in ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M%p", "%I:%M:%S%p")
    for zone in ("", "%z")
]
_SERIAL = re.compile(r"[1-6]\d{4}(\.\d+)?")  # A spreadsheet's own number for a date.
_SERIAL_OF_1970 = 25_569
_JUDGED = 2000  # Of the different texts of a column.
_REMEMBERED = 2**17


def looks_like_iso_date(text: str) -> bool:
    return bool(_ISO_DATE.fullmatch(text))


def looks_like_date(text: str) -> bool:
    """Return whether this is a date or a time in any common spelling, even like 01/02/2024."""
    return bool(text and _ANY_DATE.fullmatch(text)) or looks_like_iso_date(text)


def _days(time: datetime) -> float:
    since = time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH
    return since // timedelta(microseconds=1) / MICROSECONDS_IN_A_DAY


@lru_cache(_REMEMBERED)
def _parsed(text: str, codes: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.strptime(text, codes)
    return None


@lru_cache(_REMEMBERED)
def _clock_of(text: str) -> datetime | None:
    text = re.sub("UTC|GMT", "Z", text.upper().replace(" ", ""))
    return next(filter(None, (_parsed(text, codes) for codes in _CLOCK_FORMATS)), None)


def is_found_by_itself(date_format: str) -> bool:
    """Return False for a format that only a user can have given."""
    return date_format in (ISO, CLOCK, *_DAY_FORMATS)


def day_of(text: str, date_format: str = ISO) -> float | None:
    """Return the days from 1970 to a date, or else None. Any date may have a time of day."""
    if not is_found_by_itself(date_format) and (time := _parsed(text, date_format)):
        return _days(time)
    if looks_like_iso_date(text):
        with suppress(ValueError):
            return _days(datetime.fromisoformat(text.removesuffix(" UTC")))
    if not (found := _ANY_DATE.fullmatch(text)):
        return None
    day = _EPOCH if date_format == CLOCK else None
    if found["day"]:
        plain = re.sub(_MONTH, r"\1", _ORDINAL.sub("", found["day"]), flags=re.IGNORECASE)
        day = _parsed(plain, date_format or "%Y-%m-%d")
    clock = _clock_of(found["clock"]) if found["clock"] else _EPOCH
    return _days(datetime.combine(day, clock.timetz())) if day and clock else None


def day_of_serial(text: str) -> float | None:
    """Return the days from 1970 to a date that a spreadsheet has shown as a number."""
    return float(text) - _SERIAL_OF_1970 if _SERIAL.fullmatch(text) else None


def formats_of(texts: Sequence[str]) -> list[str]:
    """Return the formats that read most of these different texts, if they read over half.

    There are several only if the dates are ambiguous, as 01/02/2024 is.
    """
    sample = texts[:: 1 + len(texts) // _JUDGED]
    if all(day_of(text) is not None for text in sample):
        return [ISO]
    spelt = [text for text in sample if day_of(text) is None]
    examples = spelt[:: 1 + len(spelt) // 20]
    by_meaning: dict[tuple[float | None, ...], str] = {}
    for codes in (ISO, *_DAY_FORMATS, CLOCK):
        if codes == ISO or any(day_of(text, codes) is not None for text in examples):
            by_meaning.setdefault(tuple(day_of(text, codes) for text in sample), codes)
    strays = {codes: days.count(None) for days, codes in by_meaning.items()}
    fewest = min(strays.values())
    best = [codes for codes in strays if strays[codes] == fewest and 2 * fewest < len(sample)]
    if len(best) > 1 and len(sample) < len(texts):  # One day above 12 settles it.
        best = [codes for codes in best if None not in (day_of(t, codes) for t in texts)] or best
    return best

"""GNU `date`. The machine's time zone is UTC, and `TZ` names another."""

import os
import re
from datetime import UTC, datetime, timedelta, tzinfo
from importlib import import_module
from typing import Any
from zoneinfo import ZoneInfo

from .options import Options, context

_UNITS = {"sec": "seconds", "min": "minutes", "hou": "hours", "day": "days", "wee": "weeks", "mon": "months"}
_UNITS |= {"yea": "years"}
_DAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_COUNTED = r"(?:([+-]?)\s*(\d+)\s*|\b(next|last) )(sec(?:ond)?|min(?:ute)?|hour|day|week|month|year)s?\b( ago)?"
_ISO = {"date": "%F", "hours": "%FT%H%:z", "minutes": "%FT%H:%M%:z", "seconds": "%FT%T%:z", "ns": "%FT%T,%N%:z"}


def _parse(text: str, now: datetime) -> datetime:
    if text.startswith("@"):
        return datetime.fromtimestamp(float(text[1:]), now.tzinfo)
    relative: Any = import_module("dateutil.relativedelta").relativedelta
    shifts = []

    def counted(found: re.Match[str]) -> str:
        sign, digits, word, unit, ago = found.groups()
        count = int(sign + digits) if digits else 1 if word.lower() == "next" else -1
        shifts.append(relative(**{_UNITS[unit[:3].lower()]: -count if ago else count}))
        return " "

    def weekday(found: re.Match[str]) -> str:
        ahead = (_DAYS.index(found[2].lower()) - now.weekday()) % 7
        shifts.append(timedelta(ahead - 7 if found[1].lower() == "last" else ahead or 7))
        return " 00:00 "

    rest = text
    for word, meaning in (("yesterday", "-1 day"), ("tomorrow", "+1 day"), ("today|now", "")):
        rest = re.sub(rf"(?i)\b(?:{word})\b", meaning, rest)
    rest = re.sub(rf"(?i)\b(next|last) ({'|'.join(_DAYS)})\b", weekday, re.sub(f"(?i){_COUNTED}", counted, rest))
    moment = now
    if rest.strip():
        try:
            midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
            moment = import_module("dateutil.parser").parse(rest, default=midnight)
        except ValueError, OverflowError:
            raise ValueError(f"invalid date '{text}'") from None
    return sum(shifts, moment)


def _format(moment: datetime, template: str) -> str:
    def fill(found: re.Match[str]) -> str:
        flag, width, letter = found.groups()
        if letter == "N":
            return f"{moment.microsecond:06}000"[: int(width or 9)]
        own = {"s": str(int(moment.timestamp()))}
        own |= {"k": f"{moment.hour:2}", "l": f"{moment.hour % 12 or 12:2}", "P": moment.strftime("%p").lower()}
        text = own.get(letter) or moment.strftime(f"%{letter}")
        if flag in ("-", "_"):
            return (text.lstrip("0 ") or "0").rjust(len(text) if flag == "_" else 0)
        return text.upper() if flag == "^" else text

    return re.sub(r"%([-_^]?)(\d?)(:z|[A-Za-z%])", fill, template)


def date(args: list[str]) -> int:
    iso = [found[1] or "date" for arg in args if (found := re.fullmatch(r"(?:-u?I|--iso-8601=?)(\w*)", arg))]
    args = [arg[:2] if arg.startswith("-uI") else arg for arg in args if not arg.startswith(("-I", "--iso-8601"))]
    options = Options(args, "-d|--date= -u|--universal|--utc -R|--rfc-email -r|--reference= --rfc-3339= --version")
    if "version" in options:
        print("date (compatible with GNU coreutils)")
        return 0
    name = context().environment().get("TZ")
    zone: tzinfo = ZoneInfo(name) if name and "utc" not in options else UTC
    moment = datetime.now(zone)
    if "reference" in options:
        moment = datetime.fromtimestamp(os.path.getmtime(options.get("reference")), zone)
    if "date" in options:
        moment = _parse(options.get("date"), moment).astimezone(zone)
    template = "%a, %d %b %Y %T %z" if "rfc-email" in options else "%a %b %e %T %Z %Y"
    for precision in iso + options.all("rfc-3339"):
        template = next(form for name, form in _ISO.items() if name.startswith(precision))
        template = template if iso else template.replace("%FT", "%F ")
    for operand in options.operands:
        if not operand.startswith("+"):
            raise ValueError(f"invalid date '{operand}'")
        template = operand[1:]
    print(_format(moment, template))
    return 0

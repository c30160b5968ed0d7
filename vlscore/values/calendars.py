"""Years that are not written in full or not counted from AD 1, and the days that they mean."""

from contextlib import suppress
from datetime import date, timedelta

from hijridate import Hijri

# The year before each era's first, by its initial and by its name.
ERAS = {
    "r": 2018, "令和": 2018, "令": 2018, "h": 1988, "平成": 1988, "平": 1988,
    "s": 1925, "昭和": 1925, "昭": 1925, "大正": 1911, "明治": 1867,
    "民國": 1911, "民国": 1911, "中華民國": 1911, "中华民国": 1911,
}  # fmt: skip
_MINGUO_YEARS = range(100, 150)
_BUDDHIST_YEARS, _BUDDHIST_OFFSET = range(2400, 2700), 543
_SOLAR_HIJRI_YEARS, _LUNAR_HIJRI_YEARS = range(1340, 1420), range(1420, 1500)
_MOST_YEARS_AHEAD = 25  # a short year that is further off may be in the last century


def days_meant(year: str, month: int, day: int, territory: str | None) -> list[date]:
    """The days that a printed year, month and day may stand for, the likeliest first."""
    number = int(year)
    if len(year) == 4 and _SOLAR_HIJRI_YEARS.start <= number < _LUNAR_HIJRI_YEARS.stop:
        is_hijri = territory in ("IR", "AF", "SA")  # elsewhere it may be a date in history
        return _hijri(number, month, day) + ([] if is_hijri else valid_day(number, month, day))
    return [each for full in _years(year, territory) for each in valid_day(full, month, day)]


def valid_day(year: int, month: int, day: int) -> list[date]:
    """The day, or nothing if the calendar has no such day."""
    with suppress(ValueError):
        return [date(year, month, day)]
    return []


def _years(year: str, territory: str | None) -> list[int]:
    number, now = int(year), date.today().year
    if len(year) == 4:
        if territory == "NP" and number > now + _MOST_YEARS_AHEAD:
            return []  # Bikram Sambat, whose months follow no rule
        return [number - _BUDDHIST_OFFSET if number in _BUDDHIST_YEARS else number]
    if len(year) == 3:
        return [ERAS["民國"] + number] if number in _MINGUO_YEARS else []
    if len(year) == 1:
        return [ERAS["令和"] + number] if territory == "JP" and number else []
    buddhist = 2500 + number - _BUDDHIST_OFFSET
    if territory == "TH":
        return [min(2000 + number, buddhist, key=lambda each: abs(each - now))]
    if territory == "JP" and 0 < number <= now + 1 - ERAS["令和"]:
        return [ERAS["令和"] + number, 2000 + number]
    if 2000 + number <= now + _MOST_YEARS_AHEAD:
        return [2000 + number]
    if territory == "TW":
        return [ERAS["民國"] + number, 1900 + number]
    if number > 68:  # as strptime reads %y
        return [1900 + number]
    return [1900 + number, 2000 + number, *([] if territory else [buddhist])]


def _hijri(year: int, month: int, day: int) -> list[date]:
    """The solar calendar of Iran and Umm al-Qura are some 42 years apart, which tells which."""
    if year in _LUNAR_HIJRI_YEARS:
        with suppress(ValueError, OverflowError):
            return [date(*Hijri(year, month, day).to_gregorian().datetuple())]
    elif 1 <= month <= 12 and 1 <= day <= (31 if month <= 6 else 30):
        found = _nowruz(year) + timedelta(30 * (month - 1) + min(month - 1, 6) + day - 1)
        return [found] if found < _nowruz(year + 1) else []
    return []


def _nowruz(year: int) -> date:
    """The first day of a solar Hijri year. Eight years in 33 are leap years."""
    return date(622, 3, 21) + timedelta(365 * (year - 1) + (8 * year + 21) // 33)

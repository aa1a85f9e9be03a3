"""Dates, times and durations, including those that `datetime` cannot hold."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import total_ordering
from typing import Any, Self

from .types import Type, misfit

_EPOCH = datetime(1970, 1, 1)
_ORIGINS: dict[str, Any] = {
    "date": _EPOCH.date(),
    "time": datetime.min,
    "duration": timedelta(),
    "timestamp": _EPOCH,
    "timestamptz": _EPOCH.replace(tzinfo=UTC),
}
_MICROSECOND = timedelta(microseconds=1)
_MICROS_PER_DAY = 86_400_000_000


@total_ordering
@dataclass(frozen=True)
class OutOfRange:
    """An infinity, a year outside 1 to 9999, or the time 24:00. It can be compared and copied."""

    kind: str
    ticks: int

    def __lt__(self, other: object) -> bool:
        return self.ticks < (other.ticks if isinstance(other, OutOfRange) else 0)


class _Precise:
    """Carries the digits past the microsecond, also through a sum, a difference and `astimezone`."""

    nanosecond = 0

    def _computed(self, method: str, *arguments: Any, nanoseconds: int) -> Any:
        result = getattr(super(), method, lambda _: NotImplemented)(*arguments)
        if result is NotImplemented:
            return result
        micros, nanosecond = divmod(nanoseconds, 1000)
        return _with_nanosecond(result + _MICROSECOND * micros if micros else result, nanosecond)

    def __add__(self, other: Any) -> Any:
        return self._computed("__add__", other, nanoseconds=self.nanosecond + getattr(other, "nanosecond", 0))

    def __radd__(self, other: Any) -> Any:
        return self._computed("__radd__", other, nanoseconds=self.nanosecond + getattr(other, "nanosecond", 0))

    def __sub__(self, other: Any) -> Any:
        return self._computed("__sub__", other, nanoseconds=self.nanosecond - getattr(other, "nanosecond", 0))

    def __rsub__(self, other: Any) -> Any:
        return self._computed("__rsub__", other, nanoseconds=-self.nanosecond)

    def astimezone(self, tz: Any = None) -> Any:
        return self._computed("astimezone", tz, nanoseconds=self.nanosecond)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, _: object) -> Self:
        return self


class _Datetime(_Precise, datetime):
    pass


class _Time(_Precise, time):
    pass


class _Timedelta(_Precise, timedelta):
    pass


def _with_nanosecond(value: Any, nanosecond: int) -> Any:
    precise: _Precise
    if isinstance(value, timedelta):
        precise = _Timedelta(value.days, value.seconds, value.microseconds)
    else:
        precise = (_Time if isinstance(value, time) else _Datetime).fromisoformat(value.isoformat())
    precise.nanosecond = nanosecond
    return precise


def loader(column: Type) -> Callable[[int], Any]:
    kind, _, nanos = column.kind.partition("_")
    origin, step = _ORIGINS[kind], timedelta(1) if kind == "date" else _MICROSECOND
    infinities = (-(1 << 63), (1 << 63) - 1) if kind.startswith("timestamp") else ()

    def load(ticks: int) -> Any:
        try:
            return origin + step * ticks
        except OverflowError:
            return OutOfRange(column.kind, ticks)

    def load_any(ticks: int) -> Any:
        micros, nanosecond = divmod(ticks, 1000) if nanos else (ticks, 0)
        if ticks in infinities or (kind == "time" and micros == _MICROS_PER_DAY):
            return OutOfRange(column.kind, ticks)
        value = load(micros).time() if kind == "time" else load(micros)
        return _with_nanosecond(value, nanosecond) if nanos else value

    return load_any if nanos or kind == "time" else load


def storer(column: Type) -> Callable[[Any], int]:
    kind, _, nanos = column.kind.partition("_")

    def store(value: Any) -> int:
        if isinstance(value, OutOfRange) and value.kind == column.kind:
            return value.ticks
        try:
            moment = _parse(value, kind) if isinstance(value, str) else value
            micros = _elapsed(moment, kind) // _MICROSECOND
        except (TypeError, ValueError):
            is_zone = isinstance(value, datetime) and kind.startswith("timestamp")
            raise misfit(str(value), column, "one has a time zone and the other has none" * is_zone) from None
        unit = _MICROS_PER_DAY * 1000 if kind == "date" else 1 if nanos else 1000
        ticks, rest = divmod(micros * 1000 + (moment.nanosecond if isinstance(moment, _Precise) else 0), unit)
        if rest or not -(1 << 63) <= ticks < 1 << 63:
            raise misfit(str(value), column, "it has more digits than the column" * bool(rest))
        return ticks

    return store


def _parse(text: str, kind: str) -> Any:
    """`fromisoformat` alone would cut a fraction after six digits."""
    value = (time if kind == "time" else datetime).fromisoformat(text)
    beyond = found[1].rstrip("0") if (found := re.search(r"[.,]\d{6}(\d+)", text)) else ""
    if len(beyond) > 3:
        raise ValueError(text)
    return _with_nanosecond(value, int(beyond.ljust(3, "0"))) if beyond else value


def _elapsed(value: Any, kind: str) -> timedelta:
    """Raises TypeError for a value of another kind, or that differs in having a zone."""
    if kind == "time":
        value = datetime.combine(date.min, value)
    elif isinstance(value, date) and not isinstance(value, datetime):
        value = datetime.combine(value, time())
    elapsed: timedelta = value - (_EPOCH if kind == "date" else _ORIGINS[kind])
    return elapsed

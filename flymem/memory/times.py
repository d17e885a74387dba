"""Times are kept as microseconds since the epoch, with the UTC offset that they were written in."""

import time
from datetime import UTC, date, datetime, timedelta, timezone
from typing import Any

from flymem.errors import DamageError, ExpiredError, InputError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_WALL_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


def clock() -> int:
    return time.time_ns() // 1000


def as_datetime(value: Any, name: str) -> datetime:
    """Always aware: a time without an offset is UTC, whatever the machine's zone."""
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value.strip().upper())
        except ValueError:
            raise InputError(
                f"{name} must be an ISO 8601 time such as 2026-05-08T13:56:00Z, not {value[:60]!r}"
            ) from None
    if isinstance(value, datetime):
        return value.replace(tzinfo=UTC) if value.utcoffset() is None else value
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day, tzinfo=UTC)
    raise InputError(f"{name} must be a datetime or an ISO 8601 string, not {type(value).__name__}")


def instant_and_offset(value: Any, name: str) -> tuple[int, int]:
    moment = as_datetime(value, name)
    return (moment - _EPOCH) // _MICROSECOND, int((moment.utcoffset() or timedelta()).total_seconds())


def as_instant(value: Any, name: str) -> int:
    try:
        return (as_datetime(value, name).astimezone(UTC) - _EPOCH) // _MICROSECOND
    except OverflowError:
        raise InputError(f"{name} is outside the years 1 to 9999") from None


def as_expiry(value: Any) -> int | None:
    if isinstance(value, timedelta):
        try:
            value = datetime.now(UTC) + value
        except OverflowError:
            raise InputError("expires is outside the years 1 to 9999; None means never") from None
    return None if value is None else as_instant(value, "expires")


def as_future_expiry(value: Any) -> int | None:
    instant = as_expiry(value)
    if instant is not None and (value <= timedelta() if isinstance(value, timedelta) else instant <= clock()):
        raise ExpiredError(
            f"expires is {to_datetime(instant).isoformat()}, which has passed: nothing would be kept"
        )
    return instant


def to_datetime(instant: int, offset: int = 0) -> datetime:
    """A stored time as a datetime."""
    try:
        wall = _WALL_EPOCH + timedelta(seconds=offset, microseconds=instant)
        return wall.replace(tzinfo=timezone(timedelta(seconds=offset)) if offset else UTC)
    except (OverflowError, ValueError) as error:
        raise DamageError("a time is out of range") from error


def moment(instant: int | None, offset: int = 0) -> datetime | None:
    return None if instant is None else to_datetime(instant, offset)

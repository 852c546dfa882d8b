"""Python's values as JSON and as settings."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import date, datetime, timezone
from decimal import Decimal
from pathlib import PurePath
from uuid import UUID

Setting = str | bytes | int | float | bool | PurePath


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, datetime):
        if value.utcoffset() is None:
            raise TypeError("a datetime needs a time zone, as from datetime.now(timezone.utc)")
        return value.astimezone(timezone.utc).isoformat().replace("+00:00", "Z")
    if isinstance(value, date | Decimal | PurePath | UUID):
        return str(value)
    raise TypeError(
        f"a {type(value).__name__} cannot be written as JSON; make it a dict, a list or a str first"
    )


_ENCODER = json.JSONEncoder(default=_plain, allow_nan=False)


def encode(value: object) -> bytes:
    return _ENCODER.encode(value).encode()


def setting(name: str, value: Setting) -> bytes:
    """A setting is text, as with --set."""
    if isinstance(value, bytes):
        return value
    if not isinstance(value, Setting):
        raise TypeError(f"the setting {name} is a {type(value).__name__}; give text or a number")
    return (str(value).lower() if isinstance(value, bool) else str(value)).encode()

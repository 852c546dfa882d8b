"""What an engine answers."""

from __future__ import annotations

import json
from ctypes import string_at
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from ._native import lib


@dataclass(frozen=True)
class KeyResult:
    """How one key has fared. Only "released" means that its cleanup is done."""

    outcome: Literal["failed", "waiting", "released", "added", "skipped"]
    message: str


@dataclass(frozen=True)
class Result:
    """Save the status and then the object, guarded by the version that was read."""

    object: dict[str, Any]
    updated: bool
    status_updated: bool
    retry_after: float | None
    """Seconds until the next call is due."""
    keys: dict[str, KeyResult]


@dataclass(frozen=True)
class Pause:
    """Why a key starts no attempt."""

    by: str
    reason: str
    since: datetime
    brake: bool
    """Whether the key's brake has tripped."""


def decode(result: int) -> Result:
    text = lib.finlua_result_to_json(result)
    if not text:
        raise MemoryError
    try:
        report = json.loads(string_at(text))
    finally:
        lib.finlua_free(text)
    keys = {it["key"]: KeyResult(it["outcome"], it["message"]) for it in report["finalizers"]}
    return Result(
        report["object"], report["updated"], report["statusUpdated"], report.get("retryAfter"), keys
    )

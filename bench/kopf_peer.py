"""kopf's entry: async, with one HTTP session, and with no Events or peering."""

import os
from typing import Any

import aiohttp
import kopf


@kopf.on.startup()
async def configure(settings: kopf.OperatorSettings, memo: kopf.Memo, **_: Any) -> None:
    settings.persistence.finalizer = os.environ["KEY"]
    settings.posting.enabled = False
    settings.scanning.disabled = True
    memo.session = aiohttp.ClientSession(raise_for_status=True)


@kopf.on.delete("v1", "configmaps", labels={"managed": "yes"})
async def clean_up(name: str | None, memo: kopf.Memo, **_: Any) -> None:
    async with memo.session.delete(f"{os.environ['URL']}/{name}"):
        pass

"""A kopf operator whose cleanup is a Lua script: SCRIPT=... DNS_URL=... kopf run with_kopf.py"""

import asyncio
import os
from typing import Any

import finlua.kopf
import kopf

engine = finlua.Engine(os.environ["SCRIPT"], config={"dns_url": os.environ["DNS_URL"]})


@kopf.on.delete("services", labels={"dns": "managed"}, backoff=1)
async def clean_up(body: kopf.Body, patch: kopf.Patch, **_: Any) -> None:
    cleanup = finlua.kopf.finalize(engine, "example.com/dns-record", body, patch)
    await asyncio.wait_for(cleanup, float(os.environ.get("TIMEOUT", "60")))

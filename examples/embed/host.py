"""Finalizes objects from Python: host.py NAME... The script calls a Python function."""

import dataclasses
import json
import sys
from pathlib import Path

import finlua

ACCOUNTS = {"shop": 12}

with finlua.Engine(
    Path(__file__).with_name("account.lua"), functions={"close_account": ACCOUNTS.pop}
) as engine:
    for name in sys.argv[1:] or ["shop"]:
        metadata = {
            "name": name,
            "finalizers": ["example.com/account"],
            "deletionTimestamp": "2026-01-01T00:00:00Z",
        }
        result = engine.finalize(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {}}
        )
        print(json.dumps(dataclasses.asdict(result)))

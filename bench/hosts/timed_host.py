"""timed_host.py call|approve SCRIPT OBJECT TIMES
timed_host.py serve SCRIPT KUBECONFIG NAMESPACE HOME"""

import json
import logging
import sys
from pathlib import Path

import finlua

work, script, *rest = sys.argv[1:]
functions = {"clean": lambda name: True}

if work == "serve":
    logging.basicConfig(level=logging.INFO)
    finlua.Engine(
        script,
        functions=functions,
        watch=True,
        kubeconfig=rest[0],
        namespaces=[rest[1]],
        own_namespace=rest[2],
    ).wait()
else:
    deleted = json.loads(Path(rest[0]).read_text(encoding="utf-8"))
    with finlua.Engine(script, functions=functions) as engine:
        for _ in range(int(rest[1])):
            obj = engine.approve("example.com/k", deleted) if work == "approve" else deleted
            assert not engine.finalize(obj).object["metadata"].get("finalizers")

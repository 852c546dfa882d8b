"""call.py SCRIPT OBJECT TIMES"""

import json
import sys
from pathlib import Path

import finlua

obj = json.loads(Path(sys.argv[2]).read_text(encoding="utf-8"))
with finlua.Engine(sys.argv[1], functions={"clean": lambda name: True}) as engine:
    for _ in range(int(sys.argv[3])):
        assert not engine.finalize(obj).object["metadata"].get("finalizers")

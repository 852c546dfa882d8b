"""codecs_peer.py json|xml encode|decode FILE TIMES: prints the CPU that Python takes."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

CODECS: dict[str, tuple[Callable[[str], Any], Callable[[Any], str]]] = {
    "json": (json.loads, json.dumps),
    "xml": (ElementTree.fromstring, lambda root: ElementTree.tostring(root, encoding="unicode")),
}

decode, encode = CODECS[sys.argv[1]]
text = Path(sys.argv[3]).read_text(encoding="utf-8")
work, given = (encode, decode(text)) if sys.argv[2] == "encode" else (decode, text)
started = time.process_time()
for _ in range(int(sys.argv[4])):
    work(given)
print(time.process_time() - started)

"""Runs a command, and prints as JSON what it took. The command's own output is dropped."""

import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

peaks = {"RssAnon": 0, "VmHWM": 0}


def sample(pid: int) -> None:
    while True:
        try:
            status = Path(f"/proc/{pid}/status").read_text()
        except OSError:
            return
        for line in status.splitlines():
            name, _, value = line.partition(":")
            if name in peaks:
                peaks[name] = max(peaks[name], int(value.split()[0]))
        time.sleep(0.002)


started = time.monotonic()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
threading.Thread(target=sample, args=(child.pid,), daemon=True).start()
_, code, usage = os.wait4(child.pid, 0)
figures = {
    "seconds": time.monotonic() - started,
    "cpu": usage.ru_utime + usage.ru_stime,
    "anonymous": peaks["RssAnon"] / 1024,
    "rss": peaks["VmHWM"] / 1024,
}
print(json.dumps(figures))
sys.exit(os.waitstatus_to_exitcode(code))

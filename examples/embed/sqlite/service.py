"""Removes the file of each deleted upload in uploads.db, and then its row."""

from pathlib import Path

import finlua

with finlua.Engine(
    Path(__file__).with_name("files.lua"),
    database="uploads.db",
    tables=[finlua.Table("uploads", columns=["path"])],
    functions={"remove_file": lambda path: Path(path).unlink(missing_ok=True)},
) as engine:
    engine.wait()

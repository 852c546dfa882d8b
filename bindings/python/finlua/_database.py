"""An application's SQL tables as the engine's store. The library writes the statements."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from . import _values

Connect = Callable[[], Any]


@dataclass(frozen=True)
class Table:
    """A table whose rows are removed only once they are cleaned up."""

    name: str
    _: KW_ONLY
    columns: Sequence[str] = ()
    """Those that scripts find in a row's `spec`."""
    key_column: str = "name"
    """Unique, and the row's name for scripts."""
    deleted_column: str = "deleted_at"
    """NULL, until the application sets it to the time to delete the row."""
    state_column: str = "finlua"
    """TEXT, and the engine's alone."""
    resource: str | None = None
    """What scripts call the table, if not its name."""


def _cell(value: object) -> object:
    if isinstance(value, bytes | memoryview):
        try:
            return bytes(value).decode()
        except UnicodeDecodeError:
            return {}
    if isinstance(value, float):
        return value if math.isfinite(value) else {}
    if isinstance(value, dict | list):
        return _values.encode(value).decode()
    return value if value is None or isinstance(value, str | int) else str(value)


class Database:
    """One connection, which only its own thread uses."""

    def __init__(self, source: str | os.PathLike[str] | Connect) -> None:
        self.thread = ThreadPoolExecutor(1, "finlua-database")
        self._source = source if callable(source) else Path(source).absolute()
        self._connection: Any = None
        if isinstance(self._source, Path):
            self._source.stat()

    def _connect(self) -> Any:
        if callable(self._source):
            return self._source()
        import sqlite3  # not every Python has it

        return sqlite3.connect(self._source.as_uri() + "?mode=rw", uri=True)

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            with suppress(Exception):
                connection.close()

    def query(self, transaction: dict[str, Any]) -> list[object]:
        connection = self._connection = self._connection or self._connect()
        is_sqlite = hasattr(connection, "text_factory")
        results: list[object] = []
        try:
            if is_sqlite:
                connection.text_factory, connection.row_factory = bytes, None
            elif transaction["writes"]:  # or one locked row would hold up all the others
                connection.execute("SET LOCAL lock_timeout = '1s'")
            for statement in transaction["statements"]:
                values = statement["values"]
                if is_sqlite:  # where $1 is a name
                    values = {str(number): value for number, value in enumerate(values, 1)}
                cursor = connection.execute(statement["sql"], values)
                if transaction["writes"]:
                    results.append(cursor.rowcount)
                else:
                    results.append([list(map(_cell, row)) for row in cursor.fetchall()])
            connection.commit()
        except BaseException:
            self._disconnect()  # which also rolls back
            raise
        return results

    def close(self) -> None:
        with suppress(RuntimeError):  # Python is ending
            self.thread.submit(self._disconnect)
        self.thread.shutdown(wait=False)

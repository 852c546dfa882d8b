"""Finalizes one object from Python, through ctypes. The script calls a Python function."""

from __future__ import annotations

import ctypes
import json
import sys
from collections.abc import Callable
from ctypes import POINTER, byref, c_char, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

ERR_SCRIPT = 4


class Error(ctypes.Structure):
    _fields_ = (
        ("status", c_int),
        ("code", c_int),
        ("reason", c_char * 64),
        ("message", c_char * 1024),
    )


class Input(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("bytes", c_char_p), ("length", c_size_t))


Function = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_char_p)

lib = ctypes.CDLL("libfinlua.so.0")
lib.finlua_call_return.argtypes = lib.finlua_call_fail.argtypes = (c_void_p, c_char_p)
lib.finlua_result_to_json.restype = POINTER(c_char)


class Engine:
    def __init__(self) -> None:
        self.handle, self.error = c_void_p(), Error()
        self.functions: list[object] = []  # C holds no reference to them
        self.check(lib.finlua_engine_new(None, byref(self.handle), byref(self.error)))

    def check(self, status: int) -> None:
        if status:
            raise RuntimeError(self.error.message.decode(errors="replace"))

    def close(self) -> None:
        lib.finlua_engine_free(self.handle)
        self.handle = c_void_p()

    def define(self, name: str, function: Callable[[Any], Any]) -> None:
        def call_it(_: int, call: int, argument: bytes) -> None:
            try:
                answer = json.dumps(function(json.loads(argument)))
            except Exception as problem:  # noqa: BLE001 - the script gets it
                lib.finlua_call_fail(call, repr(problem).encode())
            else:
                lib.finlua_call_return(call, answer.encode())

        self.functions.append(callback := Function(call_it))
        self.check(
            lib.finlua_engine_define(
                self.handle, name.encode(), callback, None, None, byref(self.error)
            )
        )

    def load(self, name: str, text: str) -> None:
        script = Input(name.encode(), text.encode(), len(text.encode()))
        self.check(lib.finlua_engine_load_text(self.handle, byref(script), byref(self.error)))

    def finalize(self, obj: dict[str, Any]) -> Any:
        """Gives object, updated, statusUpdated, finalizers and perhaps retryAfter."""
        text, result = json.dumps(obj).encode(), c_void_p()
        status = lib.finlua_engine_finalize(
            self.handle, text, c_size_t(len(text)), byref(result), byref(self.error)
        )
        self.check(0 if status == ERR_SCRIPT and result else status)
        report = lib.finlua_result_to_json(result)
        lib.finlua_result_free(result)
        if not report:
            raise MemoryError
        try:
            return json.loads(ctypes.string_at(report))
        finally:
            lib.finlua_free(report)


SCRIPT = """
require("finlua").register("example.com/account", {
  resource = "configmaps",
  all = true,
  finalize = function(obj)
    obj.data.balance = tostring(require("finlua.host").close_account(obj:get_name()))
    return true
  end,
})
"""


def main() -> None:
    accounts = {"shop": 12}
    engine = Engine()
    engine.define("close_account", accounts.pop)
    engine.load("account.lua", SCRIPT)
    for name in sys.argv[1:] or ["shop"]:
        metadata = {
            "name": name,
            "finalizers": ["example.com/account"],
            "deletionTimestamp": "2026-01-01T00:00:00Z",
        }
        obj = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {}}
        print(json.dumps(engine.finalize(obj)))
    engine.close()


if __name__ == "__main__":
    main()

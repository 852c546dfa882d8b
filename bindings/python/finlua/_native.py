"""libfinlua, which comes with the package, as its headers declare it."""

from __future__ import annotations

import json
from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    Structure,
    byref,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_int,
    c_size_t,
    c_uint64,
    c_void_p,
    sizeof,
    string_at,
)
from pathlib import Path
from typing import Any

ERR_STOPPED = 11


class Error(Exception):
    """A script does not load, an object cannot be used, or the engine is closed."""


class Failure(Structure):
    _fields_ = (
        ("status", c_int),
        ("code", c_int),
        ("reason", c_char * 64),
        ("message", c_char * 1024),
    )

    def exception(self) -> Error:
        return Error(text(self.message))


class Sized(Structure):
    def __init__(self, **fields: object) -> None:
        super().__init__(size=sizeof(self), **fields)


def _texts(names: str) -> list[tuple[str, Any]]:
    return [(name, c_char_p) for name in names.split()]


class LogRecord(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("level", c_int),
        ("time", c_double),
        *_texts("key object message uid"),
    )


class CallInfo(Sized):
    _fields_ = (
        ("size", c_size_t),
        *_texts("key uid object"),
        ("deadline", c_double),
        *_texts("id"),
    )


OnLog = CFUNCTYPE(None, c_void_p, POINTER(LogRecord))
OnDone = CFUNCTYPE(None, c_void_p, c_void_p, POINTER(Failure))
OnCall = CFUNCTYPE(None, c_void_p, c_void_p, c_char_p)
OnCancel = CFUNCTYPE(None, c_void_p, c_void_p)


class Options(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("log", OnLog),
        ("log_context", c_void_p),
        ("log_level", c_int),
        ("script_memory", c_size_t),
        ("script_cpu", c_double),
        ("attempt_timeout", c_double),
        ("outcome", c_void_p),
        ("outcome_context", c_void_p),
        ("follow_scripts", c_bool),
    )


class Cluster(Sized):
    _fields_ = (
        ("size", c_size_t),
        *_texts("kubeconfig context server token ca certificate key user_agent"),
        ("qps", c_double),
        ("burst", c_size_t),
    )


class Operation(Sized):
    _fields_ = (
        ("size", c_size_t),
        *_texts("listen name own_namespace"),
        ("shard", c_size_t),
        ("shard_count", c_size_t),
        ("timeout", c_double),
        ("leader_elect", c_bool),
        ("once", c_bool),
        ("dry_run", c_bool),
        *_texts("audit scripts_from"),
        ("on_demand", c_bool),
    )


class Database(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("context", c_void_p),
        ("tables", c_char_p),
        ("query", OnCall),
        ("cancel", OnCancel),
        ("poll", c_double),
    )


class Submission(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("json", c_char_p),
        ("length", c_size_t),
        ("key", c_char_p),
        ("done", OnDone),
        ("context", c_void_p),
        ("keying", c_int),
    )


lib = CDLL(str(Path(__file__).with_name("libfinlua.so")))
lib.finlua_call_about.restype = POINTER(CallInfo)
lib.finlua_call_about.argtypes = lib.finlua_result_free.argtypes = (c_void_p,)
lib.finlua_call_return.argtypes = lib.finlua_call_fail.argtypes = (c_void_p, c_char_p)
lib.finlua_engine_cancel.argtypes = (c_void_p, c_uint64)
lib.finlua_engine_deadline.restype = c_double
lib.finlua_result_to_json.argtypes = (c_void_p,)
lib.finlua_result_to_json.restype = POINTER(c_char)


def text(given: bytes) -> str:
    return given.decode(errors="replace")


def call(name: str, *arguments: object) -> None:
    """Calls finlua_engine_NAME with each struct by its address, and raises its error."""
    failure = Failure()
    given = (byref(it) if isinstance(it, Sized) else it for it in arguments)
    if getattr(lib, "finlua_engine_" + name)(*given, byref(failure)):
        raise failure.exception()


def call_for_json(name: str, *arguments: object) -> Any:
    """The same for a function whose last argument before the error gets JSON."""
    answer = c_void_p()
    call(name, *arguments, byref(answer))
    try:
        return json.loads(string_at(answer))
    finally:
        lib.finlua_free(answer)

"""The Python functions that scripts find in finlua.host."""

from __future__ import annotations

import asyncio
import inspect
import json
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from ctypes import c_void_p
from dataclasses import dataclass, field
from typing import Any

from . import _native, _values
from ._native import lib, text

Function = Callable[[Any], Any]

MOST_THREADS = 64  # for plain functions


@dataclass(frozen=True)
class Call:
    """Whom a function is called for."""

    key: str
    uid: str
    id: str
    """The script's ctx.id: unlike the UID, it survives a restore."""
    object: str
    """Such as "Service default/web"."""
    deadline: float | None
    """When the attempt times out, as time.time() counts."""
    cancelled: threading.Event = field(default_factory=threading.Event)
    """Set once nobody waits for the answer. An async function is cancelled too."""


_current: ContextVar[Call] = ContextVar("finlua.call")


def current_call() -> Call:
    """Inside a function that a script has called. Elsewhere it raises LookupError."""
    return _current.get()


class _Work:
    """One call. It is answered only once the function has ended, since until then it counts toward
    its key's concurrency."""

    def __init__(self, functions: Functions, pending: int, call: Call) -> None:
        self.functions, self.pending, self.call = functions, pending, call
        self.queued: Future[None] | None = None
        self.task: asyncio.Task[None] | None = None

    def start(self, function: Function, threads: Executor | None, argument: bytes) -> None:
        _current.set(self.call)
        if not threads:
            self.run(function, argument)  # this only makes its coroutine
            return
        self.queued = threads.submit(copy_context().run, self.run, function, argument)
        self.queued.add_done_callback(self.fail_if_dropped)

    def fail_if_dropped(self, work: Future[None] | asyncio.Task[None]) -> None:
        if work.cancelled():
            self.fail("it was cancelled before it began")

    def run(self, function: Function, argument: bytes) -> None:
        try:
            value = function(json.loads(argument))
            if inspect.isawaitable(value):
                self.functions.loop_for(self.call).call_soon_threadsafe(self.begin, value)
                return
        except BaseException as problem:  # noqa: BLE001 - the script gets it
            self.fail(repr(problem))
        else:
            self.answer(value)

    def begin(self, awaitable: Awaitable[object]) -> None:
        self.task = asyncio.create_task(self.finish(awaitable))
        self.task.add_done_callback(self.fail_if_dropped)
        if self.call.cancelled.is_set():
            self.cancel()

    async def finish(self, awaitable: Awaitable[object]) -> None:
        try:
            value = await awaitable
        except BaseException as problem:
            self.fail(repr(problem))
            if isinstance(problem, KeyboardInterrupt):
                raise
        else:
            self.answer(value)

    def cancel(self) -> None:
        self.call.cancelled.set()
        if self.task:
            with suppress(RuntimeError):  # its loop is closed
                self.task.get_loop().call_soon_threadsafe(self.task.cancel)
        elif self.queued:
            self.queued.cancel()

    def answer(self, value: object) -> None:
        try:
            data = _values.encode(value)
        except Exception as problem:  # noqa: BLE001 - the script gets it
            self.fail(repr(problem))
        else:
            del self.functions.running[self.pending]  # first: the answer frees the address
            lib.finlua_call_return(self.pending, data)

    def fail(self, message: str) -> None:
        del self.functions.running[self.pending]
        lib.finlua_call_fail(self.pending, message.encode(errors="replace"))


class Functions:
    """Runs plain functions in threads, and async ones on the loop that `loop_for` gives a call."""

    def __init__(self, loop_for: Callable[[Call], asyncio.AbstractEventLoop]) -> None:
        self.loop_for = loop_for
        self.running: dict[int, _Work] = {}
        self.callbacks = (_native.OnCall(self._on_call), _native.OnCancel(self._on_cancel))
        self._functions: list[tuple[Function, Executor | None]] = []  # None for an async one
        self._threads = ThreadPoolExecutor(MOST_THREADS, "finlua-function")

    def add(self, function: Function, threads: Executor | None = None) -> c_void_p:
        """Gives the context for the callbacks."""
        is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        self._functions.append((function, None if is_async else threads or self._threads))
        return c_void_p(len(self._functions))

    def is_caller(self) -> bool:
        """Whether this code runs inside one of them."""
        call = _current.get(None)
        return any(it.call is call for it in list(self.running.values()))

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _on_call(self, number: int, pending: int, argument: bytes) -> None:
        info = lib.finlua_call_about(pending).contents
        call = Call(
            text(info.key), text(info.uid), text(info.id), text(info.object), info.deadline or None
        )
        work = self.running[pending] = _Work(self, pending, call)
        try:
            copy_context().run(work.start, *self._functions[number - 1], argument)
        except RuntimeError as problem:  # no thread can start
            work.fail(repr(problem))

    def _on_cancel(self, _: int, pending: int) -> None:
        if work := self.running.get(pending):
            work.cancel()

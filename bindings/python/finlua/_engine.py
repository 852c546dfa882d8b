"""The engine, on a thread of its own."""

from __future__ import annotations

import asyncio
import atexit
import itertools
import logging
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from concurrent.futures import TimeoutError as FutureTimeoutError
from contextlib import suppress
from ctypes import byref, c_bool, c_int, c_size_t, c_uint64, c_void_p
from dataclasses import asdict
from datetime import datetime, timezone
from typing import Any, NamedTuple

from . import _native, _values
from ._database import Connect, Database, Table
from ._functions import Call, Function, Functions
from ._native import Error, call, lib, text
from ._results import Pause, Result, decode
from ._values import Setting

PathLike = str | os.PathLike[str]

_KEYS_NOT_STORED = 2
_STEPS_SECONDS = 0.001  # after which async functions and other threads get their turn


class _Pending(NamedTuple):
    future: Future[Result] | asyncio.Future[Result]
    uid: object
    loop: asyncio.AbstractEventLoop | None  # for the async functions that it calls


def _encoded(given: PathLike | None) -> bytes | None:
    data = None if given is None else os.fsencode(given)
    if data and b"\0" in data:
        raise ValueError(f"{given!r} has a NUL")
    return data


def _running_loop() -> asyncio.AbstractEventLoop | None:
    with suppress(RuntimeError):
        return asyncio.get_running_loop()
    return None


def _settle(future: Future[Result] | asyncio.Future[Result], outcome: Result | Exception) -> None:
    if future.cancelled():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)


class Engine:
    """Runs Lua finalizers for any number of threads and tasks, and reloads them when they change.

    The options are those of `finlua run`; `script_memory` is in bytes. `secrets` and `secret_files`
    are masked in logs. Scripts find `functions` in finlua.host: each takes and gives one JSON value.
    A plain one runs in a thread. An async one runs on the loop of the `finalize_async` that it
    serves, or else on the one that was running when the engine was made, or else on the engine's own.

    With `connect`, or a `kubeconfig`, scripts have finlua.kube and `finlua pause` works. With
    `watch`, the engine does all the work by itself, as `finlua run` does.

    With a `database` it does the same for `tables`, at which it looks every `poll` seconds. That is
    the path of an SQLite file, or a function that connects to SQLite or PostgreSQL.
    """

    def __init__(
        self,
        *scripts: PathLike,
        config: Mapping[str, Setting] | None = None,
        secrets: Mapping[str, Setting] | None = None,
        secret_files: Mapping[str, PathLike] | None = None,
        functions: Mapping[str, Function] | None = None,
        allow_hosts: Iterable[str] = (),
        attempt_timeout: float = 60,
        script_memory: int = 64 << 20,
        script_cpu: float = 5,
        audit: PathLike | None = None,
        listen: str | None = None,
        database: PathLike | Connect | None = None,
        tables: Iterable[Table] = (),
        poll: float = 1,
        connect: bool = False,
        kubeconfig: PathLike | None = None,
        context: str | None = None,
        qps: float = 0,
        burst: int = 0,
        name: str | None = None,
        own_namespace: str | None = None,
        scripts_from: str | None = None,
        watch: bool = False,
        namespaces: Iterable[str] = (),
        leader_elect: bool = False,
        shard: tuple[int, int] = (0, 1),
        once: bool = False,
        dry_run: bool = False,
        timeout: float = 0,
        logger: logging.Logger | None = None,
    ) -> None:
        described = [asdict(table) for table in tables]
        if (database is None) != (not described):
            raise Error("database and tables go together")
        if min(script_memory, burst, *shard) < 0:
            raise Error("script_memory, burst and shard cannot be negative")
        self._process = os.getpid()
        self._verdict: Error | None = None
        self._database = None if database is None else Database(database)
        self._logger = logger or logging.getLogger("finlua")
        self._life = threading.RLock()  # against freeing the engine while another thread uses it
        self._turn = threading.RLock()  # for all but submitting, cancelling and stopping
        self._numbers = itertools.count(1)
        self._pending: dict[int, _Pending] = {}
        self._functions = Functions(self._loop_for)
        self._on_done = _native.OnDone(self._done)
        self._options = _native.Options(
            log=_native.OnLog(self._log),
            log_level=-1 if self._logger.isEnabledFor(logging.DEBUG) else 0,
            attempt_timeout=attempt_timeout,
            script_memory=script_memory,
            script_cpu=script_cpu,
        )
        self._engine, descriptor = c_void_p(), c_int()
        engine = self._engine
        call("new", self._options, byref(engine))
        try:
            for values, is_secret in ((config, False), (secrets, True)):
                for label, value in (values or {}).items():
                    data = _values.setting(label, value)
                    size = c_size_t(len(data))
                    call("set", engine, _encoded(label), data, size, c_bool(is_secret))
            for label, path in (secret_files or {}).items():
                call("set_file", engine, _encoded(label), _encoded(path))
            query, cancel = self._functions.callbacks
            for label, function in (functions or {}).items():
                call(
                    "define", engine, _encoded(label), query, cancel, self._functions.add(function)
                )
            for action, texts in (
                ("allow_host", allow_hosts),
                ("add_namespace", namespaces),
                ("load", scripts),
            ):
                for item in [texts] if isinstance(texts, str) else texts:
                    call(action, engine, _encoded(item))
            if self._database:
                rows = _native.Database(
                    context=self._functions.add(self._database.query, self._database.thread),
                    tables=_values.encode(described),
                    query=query,
                    cancel=cancel,
                    poll=poll,
                )
                call("use_database", engine, rows)
            if connect or (watch and not self._database) or kubeconfig or context:
                cluster = _native.Cluster(
                    kubeconfig=_encoded(kubeconfig), context=_encoded(context), qps=qps, burst=burst
                )
                call("connect", engine, cluster)
            how = _native.Operation(
                on_demand=not (watch or self._database),
                listen=_encoded(listen),
                name=_encoded(name),
                own_namespace=_encoded(own_namespace),
                shard=shard[0],
                shard_count=shard[1],
                timeout=timeout,
                leader_elect=leader_elect,
                once=once,
                dry_run=dry_run,
                audit=_encoded(audit),
                scripts_from=_encoded(scripts_from),
            )
            call("operate", engine, how)
            call("start", engine, byref(descriptor))
        except BaseException:
            lib.finlua_engine_free(engine)
            raise

        self._loop = asyncio.new_event_loop()
        self._home = _running_loop() or self._loop
        self._is_running, self._ended = True, threading.Event()
        self._timer = self._loop.call_later(0, self._on_time)
        self._loop.add_reader(descriptor.value, self._step)
        self._thread = threading.Thread(
            target=self._run, args=(descriptor.value,), name="finlua", daemon=True
        )
        self._thread.start()
        atexit.register(self.close, wait=False)

    def finalize(
        self, obj: Mapping[str, Any], *, key: str | None = None, timeout: float | None = None
    ) -> Result:
        """Gives each key, or that one, its turn on the object, which needs apiVersion and kind.

        A key that fails is in the result, and raises nothing. After `timeout` seconds the attempt is
        cancelled, and its key has failed.
        """
        future: Future[Result] = Future()
        self._refuse_on_own_thread("finalize")
        blocks_home = _running_loop() is self._home
        ticket = self._submit(obj, key, 0, future, self._loop if blocks_home else None)
        try:
            return future.result(timeout)
        except FutureTimeoutError:
            pass
        finally:
            self._cancel(future, ticket)
        return future.result()

    async def finalize_async(
        self, obj: Mapping[str, Any], *, key: str | None = None, stores_keys: bool = True
    ) -> Result:
        """As `finalize`. Cancelling the task cancels the attempt.

        Without `stores_keys`, another finalizer holds the object, as in finlua.kopf. The `key`'s
        cleanup then runs if its script selects the object.
        """
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        ticket = self._submit(obj, key, 0 if stores_keys else _KEYS_NOT_STORED, future, loop)
        try:
            return await future
        finally:
            self._cancel(future, ticket)

    def pause(self, key: str, reason: str = "") -> None:
        """No further attempt or step of the key starts."""
        self._between(call, "pause", _encoded(key), _encoded(reason))

    def resume(self, key: str) -> None:
        self._between(call, "resume", _encoded(key))

    def paused(self, key: str) -> Pause | None:
        """The key's pause, whether a person, this program or its brake has made it."""
        found = self._between(_native.call_for_json, "read_pause", _encoded(key))
        since = datetime.fromtimestamp(found["atMs"] / 1000, timezone.utc)
        return (
            Pause(found["by"], found["reason"], since, found["brake"]) if found["paused"] else None
        )

    def approve(self, key: str, obj: Mapping[str, Any], reason: str = "") -> dict[str, Any]:
        """As `finlua approve`. Gives the deleted object with its approval, to save and finalize."""
        arguments = _encoded(key), _values.encode(obj), _encoded(reason)
        return dict(self._between(_native.call_for_json, "approve", *arguments))

    def approve_stored(self, key: str, resource: str, name: str, reason: str = "") -> None:
        """The same for a row of a table, or for NAME or NAMESPACE/NAME in the cluster. It blocks
        until the approval is saved."""
        self._between(call, "approve_stored", *map(_encoded, (key, resource, name, reason)))

    def wait(self) -> None:
        """Blocks until the engine has ended. With `once`, it raises if a key is still held."""
        self._refuse_inside("wait")
        self._ended.wait()
        if self._verdict:
            raise self._verdict

    def close(self, *, wait: bool = True) -> None:
        """Lets running attempts finish, or without `wait` cancels them. On a loop that their async
        functions need, use `asyncio.to_thread(engine.close)`."""
        if os.getpid() != self._process:
            return  # it is the parent's
        self._refuse_inside("close")
        atexit.unregister(self.close)
        with self._life:
            for _ in range(1 if wait else 2):
                lib.finlua_engine_stop(self._engine)
        self._thread.join()

    def __enter__(self) -> Engine:  # noqa: PYI034 - Self needs Python 3.11
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self.close(wait=kind is None)

    async def __aenter__(self) -> Engine:  # noqa: PYI034
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        await asyncio.to_thread(self.close, wait=kind is None)

    def _submit(
        self,
        obj: Mapping[str, Any],
        key: str | None,
        keying: int,
        future: Future[Result] | asyncio.Future[Result],
        loop: asyncio.AbstractEventLoop | None,
    ) -> int:
        self._refuse_in_child()
        data = _values.encode(obj)
        metadata = obj.get("metadata")
        uid = metadata.get("uid") if isinstance(metadata, Mapping) else None
        number, ticket = next(self._numbers), c_uint64()
        submission = _native.Submission(
            json=data,
            length=len(data),
            key=_encoded(key),
            done=self._on_done,
            context=number,
            keying=keying,
        )
        self._pending[number] = _Pending(future, uid, loop)
        try:
            with self._life:
                call("submit", self._open(), submission, byref(ticket))
        except Error:
            del self._pending[number]
            raise
        return ticket.value

    def _cancel(self, future: Future[Result] | asyncio.Future[Result], ticket: int) -> None:
        if future.cancelled() or not future.done():
            with self._life:
                lib.finlua_engine_cancel(self._engine, ticket)

    def _open(self) -> c_void_p:
        if not self._engine:
            raise Error("the engine is closed")
        return self._engine

    def _refuse_in_child(self) -> None:
        if os.getpid() != self._process:
            raise Error("the engine's thread does not survive a fork; make an engine in the child")

    def _refuse_on_own_thread(self, method: str) -> None:
        self._refuse_in_child()
        if threading.current_thread() is self._thread:
            raise Error(f"{method} would block the engine's own thread")

    def _refuse_inside(self, method: str) -> None:
        self._refuse_on_own_thread(method)
        if self._functions.is_caller():
            raise Error(f"{method} would wait for the function that calls it")

    def _between(self, caller: Callable[..., Any], action: str, *arguments: object) -> Any:
        self._refuse_in_child()
        with self._turn:
            try:
                return caller(action, self._open(), *arguments)
            finally:
                lib.finlua_engine_cancel(self._engine, 0)  # its next step may be due sooner now

    # The engine's thread

    def _run(self, descriptor: int) -> None:
        while self._is_running:
            with suppress(SystemExit, KeyboardInterrupt):  # from a task that a function has started
                self._loop.run_forever()
        self._loop.remove_reader(descriptor)
        with self._turn:
            with self._life:
                engine, self._engine = self._engine, c_void_p()
            lib.finlua_engine_free(engine)
        self._functions.close()
        if self._database:
            self._database.close()
        self._ended.set()
        self._loop.run_until_complete(_wind_down())
        self._loop.close()

    def _step(self) -> None:
        """One call takes several steps, and a turn of asyncio costs more than most of them."""
        running, failure, due = c_bool(True), _native.Failure(), 0.0
        until = self._loop.time() + _STEPS_SECONDS
        if not self._is_running:
            return
        with self._turn:
            while running and due == 0:
                if lib.finlua_engine_step(self._engine, byref(running), byref(failure)):
                    self._verdict = failure.exception()
                due = lib.finlua_engine_deadline(self._engine)
                if self._loop.time() > until:
                    break
        self._is_running = running.value
        when = self._loop.time() + (due if due >= 0 else 60)
        if not running:
            self._timer.cancel()
            self._loop.stop()
        elif self._timer.cancelled() or when < self._timer.when():  # an early step does no harm
            self._timer.cancel()
            self._timer = self._loop.call_at(when, self._on_time)

    def _on_time(self) -> None:
        self._timer.cancel()
        self._step()

    def _loop_for(self, about: Call) -> asyncio.AbstractEventLoop:
        callers = (it.loop for it in list(self._pending.values()) if (it.uid or "") == about.uid)
        return next(callers, None) or (self._home if self._home.is_running() else self._loop)

    def _done(self, number: int, result: int | None, failure: Any) -> None:
        future = self._pending.pop(number).future
        outcome: Result | Exception
        try:
            outcome = decode(result) if result else failure.contents.exception()
        except Exception as problem:  # noqa: BLE001 - the caller gets it
            outcome = problem
        finally:
            lib.finlua_result_free(result)
        if isinstance(future, Future):
            _settle(future, outcome)
        else:
            with suppress(RuntimeError):  # its loop is closed
                future.get_loop().call_soon_threadsafe(_settle, future, outcome)

    def _log(self, _: None, pointer: Any) -> None:
        record = pointer.contents
        level = logging.INFO + 10 * record.level
        if not self._logger.isEnabledFor(level):
            return
        about = {name: text(getattr(record, name)) for name in ("key", "object", "uid")}
        prefix = (f"[{about['key']}] " if about["key"] else "") + (
            f"{about['object']}: " if about["object"] else ""
        )
        self._logger.log(level, "%s%s", prefix, text(record.message), extra={"finlua": about})


async def _wind_down() -> None:
    """Lets the async functions that were cancelled end."""
    if others := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.wait(others, timeout=5)

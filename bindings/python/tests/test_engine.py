"""These run on the installed package."""

import asyncio
import contextlib
import json
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from pathlib import Path

import finlua

KEY = "example.com/k"


def doomed(name):
    metadata = {
        "name": f"o{name}",
        "uid": f"u{name}",
        "finalizers": [KEY],
        "deletionTimestamp": "2026-01-01T00:00:00Z",
    }
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {}}


class EngineTest(unittest.IsolatedAsyncioTestCase):
    def write(self, body, options=""):
        self.path.write_text(f"""local finlua, host = require "finlua", require "finlua.host"
            finlua.register("{KEY}", {{ resource = "cm", all = true, {options}
            finalize = function(obj, ctx) {body} end }})""")

    def start(self, body, options="", function=None, **more):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.path = Path(folder.name, "s.lua")
        self.write(body, options)
        engine = finlua.Engine(self.path, functions={"f": function}, **more)
        self.addCleanup(engine.close, wait=False)
        return engine

    def test_threads_share_the_concurrency(self):
        running, seen = set(), []

        def function(name):
            call = finlua.current_call()
            running.add(name)
            time.sleep(0.01)
            seen.append(len(running))
            running.remove(name)
            return [call.key, call.object, str(round((call.deadline - time.time()) / 20))]

        engine = self.start(
            'obj.data.got = table.concat(host.f(obj:get_name()), " ") return true',
            "concurrency = 2,",
            function,
        )
        with ThreadPoolExecutor(16) as threads:
            results = list(threads.map(engine.finalize, map(doomed, range(32))))
        self.assertEqual(2, max(seen))
        self.assertEqual(f"{KEY} ConfigMap o7 3", results[7].object["data"]["got"])
        self.assertEqual({"released"}, {result.keys[KEY].outcome for result in results})

    async def test_an_async_function_runs_on_the_callers_loop_and_is_cancelled(self):
        began, ended = asyncio.Queue(), asyncio.Queue()

        async def function(_):
            began.put_nowait(asyncio.get_running_loop())
            try:
                await asyncio.sleep(0.2 if finlua.current_call().uid == "u1" else 60)
            finally:
                ended.put_nowait(finlua.current_call().id)
            return True

        engine = self.start("return host.f()", function=function)
        tasks = [asyncio.create_task(engine.finalize_async(doomed(i))) for i in (0, 1)]
        self.assertEqual([asyncio.get_running_loop()] * 2, [await began.get(), await began.get()])
        tasks[0].cancel()
        self.assertEqual("released", (await tasks[1]).keys[KEY].outcome)
        self.assertEqual({"u0", "u1"}, {await asyncio.wait_for(ended.get(), 20) for _ in tasks})

    def test_a_blocking_call_has_async_functions_and_a_timeout(self):
        was_cancelled = threading.Event()

        async def function(seconds):
            try:
                return await asyncio.sleep(seconds, True)
            except asyncio.CancelledError:
                was_cancelled.set()
                raise

        engine = self.start('return host.f(obj:get_name() == "o0" and 0 or 60)', function=function)
        self.assertEqual("released", engine.finalize(doomed(0)).keys[KEY].outcome)
        with self.assertLogs("finlua"):
            result = engine.finalize(doomed(1), timeout=0.5)
        self.assertEqual(finlua.KeyResult("failed", "the call was cancelled"), result.keys[KEY])
        self.assertTrue(was_cancelled.wait(20))

    def test_a_failure_is_masked_and_backs_off_until_an_edit(self):
        calls = []

        def function(token):
            calls.append(token)
            raise KeyError(token)

        engine = self.start(
            "host.f(finlua.config.token)",
            "retry = { min = 100 },",
            function,
            secrets={"token": "hunter2"},
        )
        with self.assertLogs("finlua", "WARNING") as logs:
            results = [engine.finalize(doomed(0)) for _ in range(10)]
        self.assertEqual((1, 1), (len(calls), len(logs.output)))
        self.assertIn("KeyError('[secret]')", results[-1].keys[KEY].message)
        self.assertGreater(results[-1].retry_after, 60)
        self.write("return true")
        deadline = time.time() + 30
        while engine.finalize(doomed(0)).keys[KEY].outcome != "released":
            self.assertLess(time.time(), deadline)
            time.sleep(0.05)

    def test_a_pause_holds(self):
        engine = self.start("return true")
        engine.pause(KEY, "why")
        self.assertEqual("waiting", engine.finalize(doomed(0)).keys[KEY].outcome)
        engine.resume(KEY)
        self.assertEqual("released", engine.finalize(doomed(0)).keys[KEY].outcome)

    def test_mistakes_raise(self):
        with self.assertLogs("finlua"), self.assertRaisesRegex(finlua.Error, "s.lua:3:"):
            self.start("return +")
        engine = self.start("return true")
        self.assertRaisesRegex(finlua.Error, "metadata", engine.finalize, {"metadata": 5})
        self.assertRaisesRegex(
            finlua.Error, "no script here has", engine.finalize, doomed(0), key="a.io/b"
        )
        engine.close()
        self.assertRaisesRegex(finlua.Error, "closed", engine.finalize, doomed(0))

    def test_a_pause_can_be_read_and_an_approval_passes_it(self):
        with tempfile.NamedTemporaryFile("r") as audit:
            engine = self.start("return true", audit=audit.name)
            self.assertIsNone(engine.paused(KEY))
            with self.assertLogs("finlua"):
                engine.pause(KEY, "why")
                self.assertEqual("waiting", engine.finalize(doomed(0)).keys[KEY].outcome)
            pause = engine.paused(KEY)
            self.assertEqual(("the host", "why", False), (pause.by, pause.reason, pause.brake))
            self.assertAlmostEqual(time.time(), pause.since.timestamp(), delta=60)
            approved = engine.approve(KEY, doomed(0))
            self.assertEqual("released", engine.finalize(approved).keys[KEY].outcome)
            del approved["metadata"]["deletionTimestamp"]
            self.assertRaisesRegex(finlua.Error, "not being deleted", engine.approve, KEY, approved)
            engine.close()
            self.assertEqual("cleaned", json.loads(audit.read())["outcome"])

    def test_the_limits_hold(self):
        for body, limit, message in (
            ("while true do end", {"script_cpu": 0.05}, "0.05"),
            ('return #("x"):rep(8 << 20) > 0', {"script_memory": 4 << 20}, "memory"),
        ):
            with self.assertLogs("finlua"):
                result = self.start(body, **limit).finalize(doomed(0))
            self.assertIn(message, result.keys[KEY].message)

    def test_a_forked_child_gets_an_error_and_can_make_its_own(self):
        self.start("return true")
        self.run_program(f"""
engine = finlua.Engine(sys.argv[1])
if os.fork() == 0:
    signal.alarm(30)
    try:
        engine.finalize({doomed(0)}, timeout=1)
    except finlua.Error as problem:
        assert "fork" in str(problem)
        assert finlua.Engine(sys.argv[1]).finalize({doomed(0)}).updated
        sys.exit(7)
    sys.exit(1)
assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
assert engine.finalize({doomed(1)}).updated
""")

    def run_program(self, code):
        code = "import asyncio, finlua, os, signal, sys\n" + code
        return subprocess.check_output([sys.executable, "-c", code, self.path], timeout=120)

    def test_an_exit_or_a_close_inside_a_function_fails_its_attempt(self):
        async def leave(_):
            sys.exit(3)

        async def leave_in_a_task(_):
            await asyncio.create_task(leave(None))

        def close_in_a_thread(_):
            engine.close()

        async def close(_):
            engine.close()

        for function, message in (
            (leave, "SystemExit(3)"),
            (leave_in_a_task, "SystemExit(3)"),
            (sys.exit, "SystemExit"),
            (close, "close would block"),
            (close_in_a_thread, "close would wait"),
        ):
            engine = self.start("host.f()", function=function)
            with self.assertLogs("finlua"):
                for number in range(2):
                    self.assertIn(message, engine.finalize(doomed(number)).keys[KEY].message)

    async def test_a_blocking_call_on_the_home_loop_has_async_functions(self):
        engine = self.start("return host.f()", function=lambda _: asyncio.sleep(0, True))
        self.assertEqual("released", engine.finalize(doomed(0), timeout=30).keys[KEY].outcome)

    def test_a_function_that_outlives_its_attempt_counts_toward_the_concurrency(self):
        def plain(value):
            calls.append(value)
            may_end.wait(60)

        async def stubborn(value):
            calls.append(value)
            while not may_end.is_set():
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.sleep(0.01)

        for function in (plain, stubborn):
            calls, may_end = [], threading.Event()
            self.addCleanup(may_end.set)
            engine = self.start("host.f() return true", "concurrency = 1,", function)
            with self.assertLogs("finlua") as logs:
                while not calls:
                    engine.finalize(doomed(time.time()), timeout=0.1)
                for number in range(7):
                    engine.finalize(doomed(number), timeout=0.1)
            self.assertEqual(1, len(calls))
            self.assertIn("has outlived its attempt", str(logs.output))
            may_end.set()
            self.assertEqual("released", engine.finalize(doomed(8)).keys[KEY].outcome)

    def test_it_takes_the_values_that_programs_have(self):
        moment = datetime(2026, 1, 1, 2, tzinfo=timezone(timedelta(hours=2)))
        engine = self.start(
            "local c = finlua.config obj.data.got = c.port .. c.on .. host.f() return true",
            function=lambda _: asyncio.sleep(0, moment),
            config={"port": 80, "on": True},
        )
        obj = doomed(0)
        obj["metadata"]["deletionTimestamp"] = moment
        self.assertEqual("80true2026-01-01T00:00:00Z", engine.finalize(obj).object["data"]["got"])
        obj["metadata"]["deletionTimestamp"] = moment.replace(tzinfo=None)
        self.assertRaisesRegex(TypeError, "needs a time zone", engine.finalize, obj)
        self.assertRaisesRegex(TypeError, "setting port", self.start, "", config={"port": None})

    def test_a_child_process_inherits_no_descriptor(self):
        self.start("return true")
        self.run_program(f"""
count = lambda: os.system("exit $(ls /proc/self/fd | wc -l)")
before = count()
engine = finlua.Engine(sys.argv[1], audit=os.devnull, listen="127.0.0.1:0")
engine.finalize({doomed(0)})
assert count() == before
""")

    def test_a_waiting_call_takes_under_4_kib(self):
        self.start('require("finlua.time").sleep(600)', "concurrency = 1, timeout = 900,")
        taken = self.run_program(f"""
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

def named(number, **more):
    obj = {doomed(0)}
    obj["metadata"].update(name=f"o{{number}}", uid=f"u{{number}}", **more)
    return obj

async def main():
    engine = finlua.Engine(sys.argv[1])
    objects = [named(number) for number in range(10000)]
    await engine.finalize_async(named(-1, finalizers=[]))
    before = resident()
    calls = [asyncio.create_task(engine.finalize_async(obj)) for obj in objects]
    await asyncio.sleep(0)
    await engine.finalize_async(named(-1, finalizers=[]))
    assert not any(call.done() for call in calls)
    print((resident() - before) // len(calls), flush=True)
    os._exit(0)

asyncio.run(main())
""")
        self.assertLess(int(taken), 4096)

"""An application's tables as the store. The test is the application, on a connection of its own."""

import json
import logging
import logging.handlers
import sqlite3
import tempfile
import threading
import time
import unittest
from pathlib import Path

import finlua

KEY = "example.com/k"
SCHEMA = "CREATE TABLE things (name TEXT PRIMARY KEY, path, deleted_at, finlua TEXT)"
CLEAN = "host.f(row.spec.path) return true"
STEP = 'ctx:step("one", function() host.f(row.spec.path) return true end) '
THINGS = finlua.Table("things", columns=["path"])


class TablesTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.path = self.folder / "a b?#%.db"
        self.db = sqlite3.connect(self.path, isolation_level=None, timeout=30)
        self.addCleanup(self.db.close)
        self.db.execute(SCHEMA)
        self.cleaned = []
        self.lines = logging.handlers.BufferingHandler(1 << 20)
        self.logger = logging.getLogger(self.id())
        self.logger.addHandler(self.lines)

    def start(self, body=CLEAN, options="all = true,", function=None, **more):
        script = self.folder / "s.lua"
        script.write_text(f"""local finlua, host = require "finlua", require "finlua.host"
            finlua.register("{KEY}", {{ resource = "things", retry = {{ min = 0.05 }}, {options}
            finalize = function(row, ctx) {body} end }})""")
        more = {"database": self.path, "tables": [THINGS], "poll": 0.02, **more}
        functions = {"f": function or self.cleaned.append}
        engine = finlua.Engine(script, functions=functions, logger=self.logger, **more)
        self.addCleanup(engine.close, wait=False)
        return engine

    def eventually(self, condition):
        deadline = time.time() + 60
        while not condition():
            self.assertLess(time.time(), deadline, self.log()[-3000:])
            time.sleep(0.01)

    def log(self):
        return "\n".join(line.getMessage() for line in self.lines.buffer)

    def logs(self, text):
        self.eventually(lambda: text in self.log())

    def put(self, name, path, deleted="2026-01-01 00:00:00"):
        self.db.execute("REPLACE INTO things VALUES (?, ?, ?, NULL)", (name, path, deleted))

    def names(self):
        return [name for (name,) in self.db.execute("SELECT name FROM things ORDER BY name")]

    def leaves(self, *names):
        self.eventually(lambda: self.names() == list(names))

    def state(self, name):
        query = "SELECT finlua FROM things WHERE name = ?"
        return self.db.execute(query, (name,)).fetchall()[0][0] or ""

    def test_it_cleans_what_was_deleted_before_and_after_it_started_and_writes_no_live_row(self):
        self.put("before", "1")
        self.put("live", "2", None)
        self.put("later", "3", None)
        self.start()
        self.leaves("later", "live")
        self.db.execute("UPDATE things SET deleted_at = CURRENT_TIMESTAMP WHERE name = 'later'")
        self.leaves("live")
        self.assertEqual((["1", "3"], ""), (self.cleaned, self.state("live")))

    def test_names_and_values_stay_text(self):
        self.db.execute(
            'CREATE TABLE "a""; DROP TABLE things; --" ("i d" INTEGER PRIMARY KEY, "$1 @k\'", "?", "select")'
        )
        values = ["'); DROP TABLE things; --", 'é"\\\0$2', 2**63 - 1, 0.5]
        self.db.executemany(
            'INSERT INTO "a""; DROP TABLE things; --" VALUES (?, ?, datetime(), NULL)',
            zip((2, 10, 9, 1), values, strict=True),
        )
        table = finlua.Table(
            'a"; DROP TABLE things; --',
            resource="things",
            key_column="i d",
            columns=["$1 @k'"],
            deleted_column="?",
            state_column="select",
        )
        self.start('host.f(row.spec["$1 @k\'"]) return true', tables=[table], once=True).wait()
        self.assertCountEqual(values, self.cleaned)
        self.put("x' OR 'a' = 'a \"é\"", "1")
        self.put("live", "2", None)
        self.start(STEP + "return true")
        self.leaves("live")

    def test_only_a_time_that_has_come_deletes_a_row(self):
        kept = [0, 1, "", "false", "0001-01-01 00:00:00", "1970-01-01", "9999-12-31"]
        gone = ["2026-01-01", "2026-01-01T01:00:00.5+01:00", "2026-01-01 00:00:00+00", 1767225600]
        for number, value in enumerate(kept + gone):
            self.put(f"{number:02}", value, value)
        self.start(once=True).wait()
        self.assertCountEqual(gone, self.cleaned)
        self.assertEqual(len(kept), len(self.names()))
        self.logs("must be NULL or the time of its deletion")

    def test_a_row_that_cannot_be_used_is_named_and_holds_no_other_up(self):
        self.put("good", "1")
        self.start()
        for name, path, state, why in (
            ("a/b", "2", None, "may not contain /"),
            ("blob", b"\xff", None, "its path is neither UTF-8 nor a number"),
            ("later", "3", '{"v":2}', "neither NULL nor what this version"),
        ):
            self.db.execute("INSERT INTO things VALUES (?, ?, datetime(), ?)", (name, path, state))
            self.logs(why)
            self.logs(f'the row "{name}" of things is left alone')
            self.leaves(name)
            self.db.execute("DELETE FROM things")
        self.assertEqual(["1"], self.cleaned)

    def test_a_name_that_is_not_unique_is_left_alone(self):
        self.db.executescript("""DROP TABLE things;
            CREATE TABLE things (name TEXT, path, deleted_at, finlua);
            INSERT INTO things VALUES ('a', 1, datetime(), NULL), ('a', 2, datetime(), NULL),
              ('b', 3, datetime(), NULL), ('b', 4, NULL, NULL), ('c', 5, datetime(), NULL)""")
        self.start()
        self.logs('"a" of things is left alone: another row has the same name')
        self.logs('"b" of things is left alone: another row has the same name')
        self.leaves("a", "a", "b", "b")
        self.assertEqual([5], self.cleaned)

    def test_a_column_that_is_not_there_deletes_nothing(self):
        self.put("live", "1", None)
        self.start(tables=[finlua.Table("things", deleted_column="2026-01-01")])
        self.logs("no such column: things.2026-01-01")
        self.assertEqual((["live"], []), (self.names(), self.cleaned))

    def test_a_namesake_is_not_removed_by_the_cleanup_of_the_row_before_it(self):
        may_end = threading.Event()

        def function(path):
            self.cleaned.append((path, finlua.current_call().uid))
            may_end.wait(60)

        self.put("a", "old")
        self.put("b", "old")
        engine = self.start(function=function, poll=3600)
        self.eventually(lambda: len(self.cleaned) == 2)
        self.put("a", "new")  # deleted in the same second
        self.put("b", "new", None)
        may_end.set()
        engine.close()
        self.assertEqual(["a", "b"], self.names())
        self.start(function=function)
        self.leaves("b")
        self.assertEqual(["old", "old", "new"], [path for path, _ in self.cleaned])
        self.assertEqual(3, len({uid for _, uid in self.cleaned}))

    def test_a_namesake_that_comes_between_a_read_and_its_write_is_cleaned_too(self):
        waiting = ["new"]

        class Overtaken(sqlite3.Connection):
            def execute(self, sql, values):
                if sql.startswith("DELETE") and waiting:
                    replace = "REPLACE INTO things SELECT name, ?, deleted_at, NULL FROM things"
                    super().execute(replace, [waiting.pop()])
                return super().execute(sql, values)

        self.put("a", "old")
        self.start(database=lambda: sqlite3.connect(self.path, factory=Overtaken))
        self.leaves()
        self.assertEqual(["old", "new"], self.cleaned)

    def test_no_attempt_starts_on_a_row_that_was_replaced_while_it_waited(self):
        for options in ("", "metadata_only = true,"):
            may_end, self.cleaned = threading.Event(), []
            for name in "abc":
                self.put(name, name)
            engine = self.start(
                "host.f(row:get_name()) return true",
                "all = true, concurrency = 1," + options,
                lambda name, may_end=may_end: (self.cleaned.append(name), may_end.wait(60)),
                poll=3600,
            )
            self.eventually(lambda: self.cleaned)
            self.assertEqual(["a"], self.cleaned)
            self.put("b", "new", None)
            may_end.set()
            self.leaves("b")
            engine.close()
            self.assertEqual(["a", "c"], self.cleaned)

    def test_steps_outlast_a_restart_but_not_a_revival(self):
        self.put("a", "1")
        for revive in (None, "'2026-01-01 00:00:00'", "'2026-02-02 00:00:00'"):
            if revive:
                self.db.execute(f"UPDATE things SET deleted_at = {revive}")
            self.lines.flush()
            engine = self.start(STEP + 'error("not yet")')
            self.logs("not yet")
            engine.close()
        self.assertEqual(["1", "1"], self.cleaned)
        self.start(STEP + "return true", "all = true, approval = true,")
        self.db.execute("UPDATE things SET deleted_at = NULL")
        self.eventually(lambda: not self.state("a"))

    def test_it_outlasts_a_lock(self):
        began, locked = threading.Event(), threading.Event()
        self.put("a", "1")
        self.db.execute("BEGIN EXCLUSIVE")
        self.start(
            function=lambda path: (self.cleaned.append(path), began.set(), locked.wait(60)),
            database=lambda: sqlite3.connect(self.path, timeout=0.01),
        )
        self.logs("database is locked")
        self.db.execute("COMMIT")
        self.assertTrue(began.wait(60))
        self.db.execute("BEGIN IMMEDIATE")
        locked.set()
        self.logs("cannot write things")
        self.db.execute("COMMIT")
        self.leaves()
        self.assertEqual(["1"], self.cleaned)

    def test_a_row_that_the_database_will_not_delete_holds_no_other_up(self):
        self.db.execute("""CREATE TRIGGER keep BEFORE DELETE ON things WHEN old.name = '3'
            BEGIN SELECT raise(ABORT, 'it is in use'); END""")
        for number in range(20):
            self.put(str(number), number)
        self.start()
        self.leaves("3")
        self.logs("it is in use")
        blamed = {
            line.finlua["object"] for line in self.lines.buffer if "in use" in line.getMessage()
        }
        self.assertEqual({"things 3"}, blamed)
        self.assertCountEqual(range(20), self.cleaned)

    def test_when_chooses_and_a_selector_or_another_resource_removes_nothing(self):
        self.put("a", "1")
        self.put("b", "2")
        self.start(options='selector = "a=b",', once=True).wait()
        self.logs("rows have no labels")
        other = finlua.Table("things", resource="others")
        self.assertRaises(finlua.Error, self.start(tables=[other], once=True).wait)
        self.assertEqual(["a", "b"], self.names())
        self.start(options='when = function(row) return row.spec.path == "2" end,')
        self.leaves()
        self.assertEqual(["2"], self.cleaned)

    def test_a_row_keeps_its_keys_when_the_column_that_chose_them_changes(self):
        def function(path):
            self.cleaned.append(path)
            with sqlite3.connect(self.path, timeout=30) as own:
                own.execute("UPDATE things SET path = 'removing'")
            own.close()
            time.sleep(0.3)

        self.put("a", "stored")
        when = 'when = function(row) return row.spec.path == "stored" end,'
        self.start('host.f(row.spec.path) host.f("last") return true', when, function)
        self.leaves()
        self.assertEqual(["stored", "last"], self.cleaned)

    def test_no_row_is_claimed_while_another_script_may_have_a_key_for_it(self):
        scripts = self.folder / "scripts"
        scripts.mkdir()
        script = """require("finlua").register("example.com/%s", { resource = "%s", all = true,
            finalize = function(_, ctx) require("finlua.host").f(ctx.key) return true end })"""
        (scripts / "a.lua").write_text(script % ("a", "things"))
        more = {"database": self.path, "tables": [THINGS], "poll": 0.02, "logger": self.logger}
        engine = finlua.Engine(scripts, functions={"f": self.cleaned.append}, **more)
        self.addCleanup(engine.close, wait=False)
        (scripts / "b.lua").write_text("this is no Lua")
        self.logs("b.lua")
        self.put("a", "1")
        self.logs("does not load, and may have a key for it")
        (scripts / "b.lua").write_text(script % ("b", "thigns"))
        self.logs('example.com/b has the resource "thigns", which is none of the tables')
        self.assertEqual((["a"], []), (self.names(), self.cleaned))
        (scripts / "b.lua").write_text(script % ("b", "things"))
        self.leaves()
        self.assertCountEqual(["example.com/a", "example.com/b"], self.cleaned)

    def test_a_script_is_told_what_a_table_cannot_do(self):
        self.put("a", "1")
        for body, why in (
            (
                'return #require("finlua.kube").resource("things"):list() > 0',
                "cannot read the host's",
            ),
            ('row.spec.path = "2" return true', "cannot change a row's columns"),
        ):
            with self.start(body):
                self.logs(why)
        with self.assertRaisesRegex(finlua.Error, "protects needs"):
            self.start(options="all = true, protects = { secrets = function() end },")
        with self.assertRaisesRegex(finlua.Error, "the engine's alone"):
            self.start(tables=[finlua.Table("things", state_column="NAME")])
        self.assertRaises(FileNotFoundError, self.start, database=self.folder / "other.db")
        self.assertEqual(["a"], self.names())

    def test_a_brake_outlasts_a_restart_and_an_approval_passes_it(self):
        options = "all = true, brake = { max = 2, per = 3600 },"
        for name in "abcd":
            self.put(name, name)
        with self.start(options=options):
            self.eventually(lambda: all("trippedAtMs" in self.state(name) for name in "abcd"))
        audit = self.folder / "audit.jsonl"
        engine = self.start(options="all = true,", audit=audit, poll=3600)
        self.eventually(lambda: engine.paused(KEY))
        self.assertTrue(engine.paused(KEY).brake)
        self.put("e", "e")  # which no poll has seen
        for name in "be":
            engine.approve_stored(KEY, "things", name, "it is junk")
        self.assertRaisesRegex(finlua.Error, "not found", engine.approve_stored, KEY, "things", "z")
        self.leaves("a", "c", "d")
        engine.resume(KEY)
        self.leaves()
        engine.close()
        lines = [json.loads(line) for line in audit.read_text().splitlines()]
        self.assertEqual(["released"] * 5, [line["outcome"] for line in lines])
        self.assertCountEqual("be", [line["object"]["name"] for line in lines[:2]])

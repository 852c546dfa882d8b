#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "simulation.h"

const char *const KEY[KEYS] = {"example.com/a", "example.com/b"}, *const LABEL[2] = {"x", "y"};
const char *const ALIAS[KEYS] = {"old.example.com/a", "old.example.com/b"};
const char *const NEW_NAME[KEYS] = {"new.example.com/a", "new.example.com/b"};

void judge_fail(const world *w, const char *format, ...)
{
    va_list args;

    printf("not ok 1 - seed %llu, at %.3f s: ", (unsigned long long)w->seed, w->clock.virtual_now);
    va_start(args, format);
    vprintf(format, args);
    va_end(args);
    printf("\n# to replay it: ./dev simulate %llu 1\n", (unsigned long long)w->seed);
    fflush(stdout);
    _Exit(1);
}

unsigned life_of(const fl_json *object)
{
    return (unsigned)strtoul(fl_meta_string(object, FL_META_uid), NULL, 10);
}

static unsigned copies(const fl_json *object, const char *name)
{
    unsigned count = 0;

    fl_json_each (item, fl_meta_get(object, FL_META_finalizers))
        count += strcmp(fl_json_string(item), name) == 0;
    return count;
}

static const fl_json *next_foreign(const fl_json *item)
{
    while (item && !fl_text_starts(fl_json_string(item), "other.io/"))
        item = fl_json_next(item);
    return item;
}

static void judge_others_work(const world *w, const fl_json *old, const fl_json *new)
{
    const fl_json *a = next_foreign(fl_json_first(fl_meta_get(old, FL_META_finalizers)));
    const fl_json *b = next_foreign(fl_json_first(fl_meta_get(new, FL_META_finalizers)));

    for (; a || b; a = next_foreign(fl_json_next(a)), b = next_foreign(fl_json_next(b)))
        if (!fl_json_equal(a, b))
            judge_fail(w, "another owner's key changed on %u", life_of(old));
    if (!fl_json_equal(fl_json_get(old, "spec"), fl_json_get(new, "spec")) ||
        !fl_json_equal(fl_meta_get(old, FL_META_labels), fl_meta_get(new, FL_META_labels)))
        judge_fail(w, "another's write was undone on %u", life_of(old));
}

/* Whatever a script writes or says has "for UID." in it. */
static void judge_marks(const world *w, const fl_json *values, unsigned uid)
{
    fl_json_each (value, values) {
        const char *mark = strstr(fl_json_string(value), "for ");

        if (mark && isdigit((unsigned char)mark[strlen("for ")]) &&
            strtoul(mark + strlen("for "), NULL, 10) != uid)
            judge_fail(w, "%s landed on the namesake %u", fl_json_string(value), uid);
    }
}

/* Invariant 1 */
static void judge_release(world *w, unsigned key, bool is_alias, const fl_json *old)
{
    const unsigned uid = life_of(old);
    const char *name = is_alias ? ALIAS[key] : KEY[key];
    effort *done = &w->writer->efforts[uid][key];

    w->releases++;
    if (w->is_awaited && done->is_open[0] != done->is_open[1])
        done->has_written[done->is_open[1]] = true;
    if (!fl_meta_is_deleting(old))
        judge_fail(w, "%s was taken from %u, which lives", name, uid);
    if (w->gives_up && done->was_tried[is_alias] &&
        w->writer->latest_wall >= (double)w->lives[uid].deleted_at + GIVE_UP_SECONDS)
        return;
    if (!done->has_succeeded[is_alias])
        judge_fail(w, "%s was released on %u before a cleanup that answers for it", name, uid);
    if (w->writes_changes && !(fl_json_get(fl_meta_get(old, FL_META_annotations), KEY[key]) &&
                               fl_json_get(fl_json_get(old, "status"), KEY[key])))
        judge_fail(w, "%s was released on %u before its changes were saved", KEY[key], uid);
}

static void judge_engine_write(world *w, const fl_json *old, const fl_json *new)
{
    const unsigned uid = life_of(old);

    w->writes++;
    judge_others_work(w, old, new);
    judge_marks(w, fl_meta_get(new, FL_META_annotations), uid);
    judge_marks(w, fl_json_get(new, "status"), uid);
    for (unsigned key = 0; key < KEYS; key++) {
        const unsigned before = copies(old, KEY[key]), after = copies(new, KEY[key]);

        if (after > before && (after > 1 || !w->lives[uid].was_labelled))
            judge_fail(w, "%s was added to %u, which had it or was never selected", KEY[key], uid);
        if (copies(new, ALIAS[key]) > copies(old, ALIAS[key]))
            judge_fail(w, "an alias was added to %u", uid);
        if (after < before)
            judge_release(w, key, false, old);
        if (copies(new, ALIAS[key]) < copies(old, ALIAS[key]))
            judge_release(w, key, true, old);
    }
}

void judge_write(void *context, fl_event_type type, const fl_json *old, const fl_json *object)
{
    world *w = context;

    if (strcmp(fl_meta_string(object, FL_META_kind), "Secret") == 0)
        judge_secret_write(w, old, object);
    if (strcmp(fl_meta_string(object, FL_META_kind), w->kind->kind) != 0)
        return;
    if (w->is_traced) {
        char *text = must(fl_json_print(object));

        world_trace(w, "store: %s by %s: %s", fl_event_name(type), w->writer ? "engine" : "user",
                    text);
        free(text);
    }
    if (w->writer)
        judge_engine_write(w, old, object);

    judge_journals(w, object);
    judge_user_write(w, type, object);

    life *l = &w->lives[life_of(object)];
    l->exists = type != FL_DELETED;
    l->is_deleting = fl_meta_deleted_at(object, &l->deleted_at);
    for (unsigned i = 0; i < KEYS; i++) {
        l->has_key[i] = copies(object, KEY[i]);
        l->has_alias[i] = copies(object, ALIAS[i]);
        l->has_label[i] = fl_json_get(fl_meta_get(object, FL_META_labels), LABEL[i]);
        l->was_labelled = l->was_labelled || l->has_label[i];
    }
}

/* Invariant 4 */
static void judge_company(const engine *e, unsigned key, const script *version, unsigned uid)
{
    unsigned running = 0;

    if (e->efforts[uid][key].is_running)
        judge_fail(e->world, "%s runs twice at once on %u", KEY[key], uid);
    for (unsigned other = 0; other < e->world->born; other++)
        running += e->efforts[other][key].is_running;
    if (running >= version->concurrency && version->version == e->world->scripts[key].version &&
        !e->world->has_renamed) /* each name has its own places */
        judge_fail(e->world, "%s runs on %u beyond its concurrency", KEY[key], uid);
}

void judge_attempt(engine *e, unsigned key, const script *version, unsigned uid, fl_origin origin)
{
    const world *w = e->world;
    const life *l = &w->lives[uid];
    effort *done = &e->efforts[uid][key];

    done->has_stood_by = false;
    if (origin == FL_SWEPT)
        judge_sweep_attempt(e, key, uid);
    else if (!l->is_deleting)
        judge_fail(w, "%s cleans up %u, which nobody has deleted", KEY[key], uid);
    judge_company(e, key, version, uid);
    if (origin != FL_SWEPT)
        judge_others_on_attempt(e, uid);
    if (origin != FL_STORED)
        return; /* the host's object may be stale, and that is the host's affair */
    done->is_open[version->is_renamed] = true;
    if (e->was_told_gone[uid] && !w->rewinds)
        judge_fail(w, "%s starts on %u after its DELETED event", KEY[key], uid);

    /* A watch that starts over looks like a restored etcd, after which all must be done again. */
    if (done->remembered == version->version && !w->loses_kind && !w->rewinds)
        judge_fail(w, "%s repeats its cleanup of %u", KEY[key], uid);
    if (w->is_ordered && key == 1 && l->exists && l->has_key[0])
        judge_fail(w, "%s runs before %s on %u", KEY[1], KEY[0], uid);
}

/* Invariant 10: the ending that is reported is the one that happened. */
void judge_report(void *context, const fl_report *report)
{
    engine *e = context;
    const world *w = e->world;

    if (fl_text_starts(report->key, "protected.") ||
        (e->call.task && e->call.task->phase == FL_PHASE_RELEASE))
        return; /* host.c judges what a host is told */
    const unsigned key = fl_text_ends(report->key, "/b"),
                   uid = (unsigned)strtoul(report->uid, NULL, 10);
    const bool name = strcmp(report->key, NEW_NAME[key]) == 0;
    const bool is_off = report->ending == FL_END_RELEASED || report->ending == FL_END_ABANDONED;
    effort *done = &e->efforts[uid][key];

    if (!report->ending)
        return;
    if (is_off && (!done->is_open[name] || (w->lives[uid].exists && w->lives[uid].has_key[key])) &&
        !w->rewinds)
        judge_fail(w, "%s is reported as off %u twice, or while it is on", report->key, uid);
    if (report->ending == FL_END_RELEASED && !done->has_succeeded[0])
        judge_fail(w, "%s is reported as cleaned up on %u, and never was", report->key, uid);
    if (done->has_written[name] && !is_off && report->ending != FL_END_DISMISSED && !w->rewinds)
        judge_fail(w, "the engine took %s off %u, and reports: %s", report->key, uid,
                   report->message);
    done->is_open[name] = done->has_written[name] = false;
    memset(done->knows_value, false, sizeof done->knows_value);
}

void judge_audit(fl_audit *audit, const char *line, size_t size)
{
    const engine *e = FL_OWNER(audit, engine, audit);
    fl_json *entry = must(fl_json_parse(line, size, &(fl_error){0}));
    const char *key = fl_json_get_string(entry, "key"),
               *outcome = fl_json_get_string(entry, "outcome");
    const unsigned uid =
        (unsigned)strtoul(fl_json_get_string(fl_json_get(entry, "object"), "uid"), NULL, 10);
    const life *l = &e->world->lives[uid];

    if (strcmp(outcome, "released") == 0 &&
        !e->efforts[uid][fl_text_ends(key, "/b")].has_succeeded[0])
        judge_fail(e->world, "the audit has %s as cleaned up on %u, and it never was", key, uid);
    if (strcmp(outcome, "cleaned") == 0 &&
        !e->unsaved_efforts[uid][fl_text_ends(key, "/b")].has_succeeded[0])
        judge_fail(e->world, "the audit has %s as cleaned up on %u, and it never was", key, uid);
    if (strcmp(outcome, "retired") == 0 && !l->was_retired)
        judge_fail(e->world, "the audit has %s as retired on %u, and it never was", key, uid);
    if (strcmp(outcome, "lost") == 0 && l->exists && !e->world->rewinds &&
        (!l->is_deleting || l->has_key[fl_text_ends(key, "/b")]))
        judge_fail(e->world, "the audit has %s as lost on %u, which may yet be cleaned up", key,
                   uid);
    fl_json_free(entry);
}

static bool owes_a_report(const engine *e)
{
    for (unsigned uid = 0; uid < e->world->born; uid++)
        for (unsigned key = 0; key < KEYS; key++)
            if (e->efforts[uid][key].is_open[0] || e->efforts[uid][key].is_open[1])
                return true;
    return false;
}

void judge_forget(engine *e)
{
    if (owes_a_report(e))
        judge_fail(e->world, "a task has gone with no report");
    for (unsigned uid = 0; uid < e->world->born; uid++) {
        e->was_told_gone[uid] = false;
        for (unsigned key = 0; key < KEYS; key++)
            e->efforts[uid][key].remembered = 0;
    }
}

static bool keeps_an_unused_slot(const engine *e)
{
    if (!e->reconciler || fl_timer_is_running(&e->reconciler->refit))
        return false;
    fl_list_each (at, &e->reconciler->slots) {
        const fl_slot *slot = FL_OWNER(at, fl_slot, link);
        size_t count = 0;

        for (fl_origin origin = 0; origin < FL_ORIGIN_COUNT; origin++)
            count += slot->cleanups[origin].by_id.count;
        if (!slot->finalizer && !count)
            return true;
    }
    return false;
}

static size_t tasks_of(const engine *e)
{
    size_t count = 0;

    if (!e->reconciler)
        return 0;
    fl_list_each (at, &e->reconciler->slots)
        if (!fl_text_starts(FL_OWNER(at, fl_slot, link)->key, "protected."))
            count += FL_OWNER(at, fl_slot, link)->cleanups[FL_STORED].by_id.count;
    fl_list_each (at, &e->reconciler->sources)
        count += FL_OWNER(at, fl_source, link)->additions.by_id.count;
    return count;
}

void judge_step(const world *w)
{
    /* An object has a task for each name of a key, and one that adds keys. */
    const size_t names = w->has_renamed ? 2 * KEYS : KEYS;
    unsigned leaders = 0;

    for (const engine *e = w->engines; e < w->engines + w->engine_count; e++) {
        leaders += e->election && fl_election_leads(e->election);
        if (tasks_of(e) > w->born * (names + 1))
            judge_fail(w, "there are more tasks than objects and keys");
        if (keeps_an_unused_slot(e))
            judge_fail(w, "a key that has gone keeps its slot");
    }
    if (leaders > 1)
        judge_fail(w, "two engines lead");
}

const char *judge_unsettled(const world *w)
{
    for (const life *l = w->lives; l < w->lives + w->born; l++) {
        for (unsigned key = 0; l->exists && key < KEYS; key++) {
            if (l->is_deleting &&
                (l->has_key[key] || (l->has_alias[key] && w->scripts[key].has_alias)))
                return "an object is stuck";
            if (!l->is_deleting && l->has_label[w->scripts[key].label] && !l->has_key[key])
                return "an object lacks its key";
        }
    }
    for (const engine *e = w->engines; e < w->engines + w->engine_count; e++)
        if (e->call.pass || e->sweep)
            return "a host's call or a sweep never ends";
    for (const engine *e = w->engines; e < w->engines + w->engine_count; e++)
        if (tasks_of(e) || (e->reconciler && !w->protects &&
                            (e->reconciler->snapshot_bytes || e->reconciler->annotator_count)))
            return "an engine keeps something on an object that needs nothing";
    return judge_secrets_unsettled(w);
}

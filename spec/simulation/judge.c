#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "simulation.h"

const char *const KEY[KEYS] = {"example.com/a", "example.com/b"}, *const LABEL[2] = {"x", "y"};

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

        if (mark && strtoul(mark + strlen("for "), NULL, 10) != uid)
            judge_fail(w, "%s landed on the namesake %u", fl_json_string(value), uid);
    }
}

static void judge_release(world *w, unsigned key, const fl_json *old)
{
    const unsigned uid = life_of(old);
    const effort *done = &w->writer->efforts[uid][key];

    w->releases++;
    if (!fl_meta_is_deleting(old))
        judge_fail(w, "%s was taken from %u, which lives", KEY[key], uid);
    if (w->gives_up && done->was_tried &&
        w->writer->latest_wall >= (double)w->lives[uid].deleted_at + GIVE_UP_SECONDS)
        return;
    if (!done->has_succeeded)
        judge_fail(w, "%s was released on %u before its cleanup", KEY[key], uid);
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
    if (copies(new, ALIAS) > copies(old, ALIAS))
        judge_fail(w, "an alias was added to %u", uid);
    for (unsigned key = 0; key < KEYS; key++) {
        const unsigned before = copies(old, KEY[key]), after = copies(new, KEY[key]);

        if (after > before && (after > 1 || !w->lives[uid].was_labelled))
            judge_fail(w, "%s was added to %u, which had it or was never selected", KEY[key], uid);
        if (after < before || (key == 0 && copies(new, ALIAS) < copies(old, ALIAS)))
            judge_release(w, key, old);
    }
}

void judge_write(void *context, fl_event_type type, const fl_json *old, const fl_json *object)
{
    world *w = context;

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

    life *l = &w->lives[life_of(object)];
    l->exists = type != FL_DELETED;
    l->is_deleting = fl_meta_deleted_at(object, &l->deleted_at);
    for (unsigned i = 0; i < KEYS; i++) {
        l->has_key[i] = copies(object, KEY[i]);
        l->is_held[i] = l->has_key[i] || (i == 0 && copies(object, ALIAS));
        l->has_label[i] = fl_json_get(fl_meta_get(object, FL_META_labels), LABEL[i]);
        l->was_labelled = l->was_labelled || l->has_label[i];
    }
}

void judge_attempt(engine *e, unsigned key, unsigned version, unsigned uid)
{
    const world *w = e->world;
    const life *l = &w->lives[uid];
    const effort *done = &e->efforts[uid][key];

    if (!l->is_deleting)
        judge_fail(w, "%s cleans up %u, which nobody has deleted", KEY[key], uid);
    if (done->is_running)
        judge_fail(w, "%s runs twice at once on %u", KEY[key], uid);
    if (e->was_told_gone[uid] && !w->rewinds)
        judge_fail(w, "%s starts on %u after its DELETED event", KEY[key], uid);

    /* A watch that starts over looks like a restored etcd, after which all must be done again. */
    if (done->remembered == version && !w->loses_kind && !w->rewinds)
        judge_fail(w, "%s repeats its cleanup of %u", KEY[key], uid);
    if (w->is_ordered && key == 1 && l->exists && l->has_key[0])
        judge_fail(w, "%s runs before %s on %u", KEY[1], KEY[0], uid);
}

void judge_forget(engine *e)
{
    for (unsigned uid = 0; uid < e->world->born; uid++) {
        e->was_told_gone[uid] = false;
        for (unsigned key = 0; key < KEYS; key++)
            e->efforts[uid][key].remembered = 0;
    }
}

static size_t tasks_of(const engine *e)
{
    size_t count = 0;

    if (!e->reconciler)
        return 0;
    fl_list_each (at, &e->reconciler->slots)
        count += FL_OWNER(at, fl_slot, link)->tasks.count;
    fl_list_each (at, &e->reconciler->sources)
        count += FL_OWNER(at, fl_source, link)->additions.count;
    return count;
}

void judge_step(const world *w)
{
    unsigned leaders = 0;

    for (const engine *e = w->engines; e < w->engines + w->engine_count; e++) {
        leaders += e->election && fl_election_leads(e->election);
        if (tasks_of(e) > (size_t)w->born * (KEYS + 1))
            judge_fail(w, "there are more tasks than objects and keys");
    }
    if (leaders > 1)
        judge_fail(w, "two engines lead");
}

const char *judge_unsettled(const world *w)
{
    for (const life *l = w->lives; l < w->lives + w->born; l++) {
        for (unsigned key = 0; l->exists && key < KEYS; key++) {
            if (l->is_deleting && l->is_held[key])
                return "an object is stuck";
            if (!l->is_deleting && l->has_label[w->scripts[key].label] && !l->has_key[key])
                return "an object lacks its key";
        }
    }
    for (const engine *e = w->engines; e < w->engines + w->engine_count; e++)
        if (tasks_of(e) ||
            (e->reconciler && (e->reconciler->snapshot_bytes || e->reconciler->annotator_count)))
            return "an engine keeps something on an object that needs nothing";
    return NULL;
}

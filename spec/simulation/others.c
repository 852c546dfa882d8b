#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/timestamp.h"
#include "simulation.h"

enum {
    FOR_GOOD = 1000000,
    /* seconds; longer than any run, whatever a clock jumps by */ MOST_REWRITES = 12
};

#define RIVAL "rival"

/* A rival engine, which has had both keys for longer */

static void set_rival(world *w, bool lives)
{
    char now[FL_TIMESTAMP_SIZE];

    world_trace(w, "the rival %s", lives ? "comes" : "goes");
    fl_json_free(world_ask(w, FL_DELETE, w->lease_kind, RIVAL, NULL));
    if (!lives)
        return;
    fl_timestamp_format_micro(now, fl_clock_wall(&w->clock));
    fl_json *lease = json_of(
        "{\"apiVersion\":\"coordination.k8s.io/"
        "v1\",\"kind\":\"Lease\",\"metadata\":{\"name\":\"" RIVAL "\"},"
        "\"spec\":{\"holderIdentity\":\"r\",\"leaseDurationSeconds\":%d,\"renewTime\":\"%s\"}}",
        FOR_GOOD, now);
    fl_engine_record_store(lease, json_of("{\"v\":1,\"engine\":\"" RIVAL
                                          "\",\"keys\":[[\"%s\"],[\"%s\"]],\"claims\":{\"%s\":{"
                                          "\"sinceMs\":1},\"%s\":{\"sinceMs\":1}}}",
                                          KEY[0], KEY[1], KEY[0], KEY[1]));
    fl_json_free(world_ask(w, FL_CREATE, w->lease_kind, NULL, lease));
}

/* Commands */

/* A stop in the other namespace must change nothing here. */
static void uninstall(world *w, const char *namespace, bool ends)
{
    fl_json *stop =
        json_of("{\"v\":1,\"key\":\"%s\",\"namespaces\":[\"%s\"],\"untilMs\":%lld}", KEY[0],
                namespace, ends ? 1 : (long long)(fl_clock_wall(&w->clock) + FOR_GOOD) * 1000);
    char name[FL_PAUSE_NAME_SIZE];

    world_trace(w, "an uninstall in %s %s", namespace, ends ? "ends" : "begins");
    fl_pause_annotation(name, FL_STOP_PREFIX, namespace);
    holds_annotate_lease(w, name, stop);
}

static void retry_or_retire(world *w, fl_json *object, bool retires)
{
    const double now = fl_clock_wall(&w->clock);
    fl_json *annotations =
        fl_json_ensure(fl_json_get(object, "metadata"), "annotations", FL_JSON_OBJECT);
    const char *name = fl_meta_string(object, FL_META_name);

    if (!fl_meta_is_deleting(object) || !fl_meta_has_finalizer(object, KEY[0]))
        return;
    if (retires)
        fl_record_store(annotations, FL_RETIRED_PREFIX "example.com/a",
                        fl_mark_new(object, (int64_t)now * 1000, "", ""));
    else
        fl_record_store(annotations, FL_RETRY_PREFIX "example.com/a",
                        fl_retry_request_new(object, now));
    fl_json *marked = world_ask(w, FL_UPDATE, w->kind, name, fl_json_copy(object));
    if (marked && retires) {
        w->lives[life_of(object)].was_retired = true;
        fl_meta_remove_finalizer(marked, KEY[0]);
        fl_meta_remove_finalizer(marked, ALIAS[0]);
        fl_json_free(world_ask(w, FL_UPDATE, w->kind, name, fl_json_copy(marked)));
    }
    fl_json_free(marked);
}

void others_act(world *w)
{
    const unsigned choice = world_pick(w, w->has_holds ? 100 : 45);
    fl_json *object = users_read_any(w);

    if (choice < 20) {
        world_trace(w, "the server starts again");
        w->refuses_until = w->clock.virtual_now + world_seconds(w, 2);
        w->lacks_kind_until = w->refuses_until + world_seconds(w, 8);
    } else if (choice < 45) {
        retry_or_retire(w, object, choice < 30);
    } else if (choice < 70) {
        set_rival(w, choice < 60);
    } else if (choice < 90) {
        uninstall(w, choice < 83 ? "default" : "elsewhere", choice < 75);
    } else {
        w->prunes_until = w->clock.virtual_now + 30;
        fl_json_free(world_ask(w, FL_DELETE, w->lease_kind, FL_PAUSES_LEASE, NULL));
    }
    fl_json_free(object);
}

void others_leave(world *w)
{
    w->prunes_until = 0;
    if (!w->has_holds)
        return;
    set_rival(w, false);
    uninstall(w, "default", true);
}

/* Invariant 17 */
void others_prune(engine *e, const fl_request *request)
{
    world *w = e->world;
    char *text = must(fl_json_print(fl_meta_get(request->body, FL_META_annotations)));

    e->sight.rewrites =
        fl_hash(text) == e->sight.rewritten && e->sight.pruned_until == w->prunes_until
            ? e->sight.rewrites + 1
            : 0;
    e->sight.rewritten = fl_hash(text);
    e->sight.pruned_until = w->prunes_until;
    free(text);
    if (e->sight.rewrites > MOST_REWRITES && !w->fault_rate)
        judge_fail(w, "the Lease of pauses is written again with no backoff");
    fl_json_free(world_ask(w, FL_DELETE, w->lease_kind, FL_PAUSES_LEASE, NULL));
}

/* The judge */

static void note(double *since, bool is_so, double now)
{
    if (!is_so || *since == 0)
        *since = is_so ? now : 0;
}

void others_show(engine *e, const fl_request *request, const fl_json *shown, bool is_deleted)
{
    const double now = e->clock.virtual_now;
    const bool is_list = request->verb == FL_LIST;
    const fl_json *lease = is_list      ? fl_json_first(fl_json_get(shown, "items"))
                           : is_deleted ? NULL
                                        : shown;
    char name[FL_PAUSE_NAME_SIZE];

    if (request->kind != e->world->lease_kind || (is_list && request->resource_version))
        return;
    fl_pause_annotation(name, FL_STOP_PREFIX, "default");
    const char *stop = fl_json_get_string(fl_meta_get(lease, FL_META_annotations), name);

    /* A read of the Lease can show the end of a stop before the watch does. */
    if (!is_list && request->verb != FL_WATCH) {
        if (fl_text_equal(request->name, FL_PAUSES_LEASE) &&
            (!*stop || strstr(stop, "\"untilMs\":1}")))
            e->sight.stop_since = 0;
        return;
    }

    /* An engine that has stood by has forgotten its successes, as after a change of leader. */
    if (request->label_selector && !lease && e->sight.is_shown_rival)
        for (unsigned uid = 0; uid < e->world->born; uid++)
            for (effort *done = e->efforts[uid]; done < e->efforts[uid] + KEYS; done++) {
                done->remembered = 0;
                done->has_stood_by = done->is_running;
            }

    if (request->label_selector)
        e->sight.is_shown_rival = lease != NULL;

    /* A list counts once its watch has opened, which only an event is sure to follow. */
    if (request->label_selector)
        note(&e->sight.rival_since, lease && (!is_list || e->sight.rival_since > 0), now);
    else if (strstr(request->field_selector, FL_PAUSES_LEASE))
        note(&e->sight.stop_since, *stop && !strstr(stop, "\"untilMs\":1}"), now);
}

static bool has_known(const engine *e, double since)
{
    return since > 0 && since < e->clock.virtual_now && since > e->sleeps_until;
}

void judge_others_on_attempt(const engine *e, unsigned uid)
{
    if (has_known(e, e->sight.rival_since) && !e->world->fault_rate && e->world->refuses_until == 0)
        judge_fail(e->world,
                   "an attempt starts on %u, and the engine has seen a rival that goes first", uid);
}

void judge_others_on_add(const engine *e, const fl_request *request)
{
    char *text = must(fl_json_print(request->body));
    const bool is_merge = !fl_json_is(request->body, FL_JSON_ARRAY);
    fl_json *now = users_read(e->world, request->name);
    const bool adds = is_merge && fl_meta_has_finalizer(request->body, KEY[0]) &&
                      !fl_meta_has_finalizer(now, KEY[0]) &&
                      fl_json_equal(fl_meta_get(request->body, FL_META_resource_version),
                                    fl_meta_get(now, FL_META_resource_version));

    if (adds && has_known(e, e->sight.stop_since) && e->world->refuses_until == 0)
        judge_fail(e->world, "%s is added under a stop that the engine has seen: %s", KEY[0], text);
    if (adds && has_known(e, e->sight.rival_since) && !e->world->fault_rate &&
        e->world->refuses_until == 0)
        judge_fail(e->world, "%s is added, and the engine has seen a rival that goes first",
                   KEY[0]);
    fl_json_free(now);
    free(text);
}

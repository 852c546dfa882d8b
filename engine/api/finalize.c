#include "api/finalize.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "api/serve.h"
#include "base/text.h"
#include "core/after.h"
#include "core/changes.h"
#include "object/meta.h"
#include "object/patch.h"
#include "store/memory.h"

/* Objects may vanish unseen, so past this the counts start afresh. */
enum { MOST_TALLIES = 65536 };

/* The attempts of one key on one object, over several calls. */
typedef struct tally {
    fl_map_node node;
    unsigned attempts, failures;
    char name[];
} tally;

typedef struct turn {
    finlua_engine *engine;
    fl_pass *pass;
    fl_store *kinds; /* knows the built-in ones, and guesses at the object's */
    const fl_kind *kind;
    fl_buf label;
    bool was_stopped;
    bool moved; /* a key has had its turn in this round */

    /* The attempt under way */
    fl_finalizer *finalizer;
    tally *tally;
    fl_call *call;
} turn;

static void drop_tally(fl_map_node *node, void *tallies)
{
    fl_map_remove(tallies, node);
    free(FL_OWNER(node, tally, node));
}

void fl_engine_forget_tallies(finlua_engine *engine)
{
    fl_map_each(&engine->tallies, drop_tally, &engine->tallies);
    fl_map_free(&engine->tallies);
}

static tally *tally_for(const turn *t, const char *key)
{
    fl_map *tallies = &t->engine->tallies;
    const char *uid = fl_meta_string(t->pass->object, FL_META_uid);
    const char *object = *uid ? uid : fl_buf_text(&t->label);
    tally *made = calloc(1, sizeof *made + strlen(key) + strlen(object) + 2);

    if (!made)
        return NULL;
    stpcpy(stpcpy(stpcpy(made->name, key), " "), object);
    made->node.key = made->name;
    if (tallies->count >= MOST_TALLIES)
        fl_engine_forget_tallies(t->engine);

    fl_map_node *found = fl_map_find(tallies, made->name);
    if (!found && fl_map_insert(tallies, &made->node))
        return made;
    free(made);
    return found ? FL_OWNER(found, tally, node) : NULL;
}

static void note(turn *t, const char *key, finlua_outcome outcome, const char *message,
                 unsigned attempts)
{
    fl_buf masked = {0};

    fl_log_mask(&t->engine->runtime.log, &masked, message, strlen(message));
    fl_pass_note(t->pass, key, outcome, fl_buf_text(&masked));
    fl_buf_free(&masked);
    t->moved = true;
    if (outcome != FINLUA_SKIPPED)
        fl_engine_report(t->engine,
                         &(fl_report){.key = key,
                                      .uid = fl_meta_string(t->pass->object, FL_META_uid),
                                      .object = fl_buf_text(&t->label),
                                      .message = message,
                                      .outcome = outcome,
                                      .attempts = attempts});
}

/* Does to the whole object what an attempt did to its metadata alone, which it takes over. */
static fl_json *make_whole(const fl_json *whole, fl_json *after)
{
    fl_json *before = fl_json_copy(whole), *merged = fl_json_copy(whole);

    fl_object_trim(before);
    fl_json *patch = before ? fl_patch_rebase(before, after, whole) : NULL;
    merged = fl_json_keep_if(merged, patch && merged && fl_patch_merge(merged, patch));
    fl_json_free(patch);
    fl_json_free(before);
    fl_json_free(after);
    return merged;
}

static void on_attempted(void *context, const fl_result *given)
{
    turn *t = context;
    const fl_finalizer *finalizer = t->finalizer;
    fl_runtime *runtime = &t->engine->runtime;
    const unsigned attempts = t->tally->attempts;
    fl_result result = *given;
    fl_buf gave_up = {0};
    int64_t deleted_at = 0;
    fl_error err;

    t->call = NULL;
    if (result.object && finalizer->metadata_only &&
        !(result.object = make_whole(t->pass->object, result.object)))
        t->pass->out_of_memory = true;
    fl_mask_status(&runtime->log, t->pass->object, &result);
    fl_pass_take_changes(t->pass, &result, &err);

    const double now = fl_clock_wall(&runtime->clock);
    const double left = fl_meta_deleted_at(t->pass->object, &deleted_at)
                            ? fl_finalizer_patience(finalizer, deleted_at, now)
                            : INFINITY;
    if (result.outcome != FINLUA_RELEASED && left <= 0) {
        fl_finalizer_give_up(finalizer, &gave_up, result.message);
        result = (fl_result){.outcome = FINLUA_RELEASED, .message = fl_buf_text(&gave_up)};
        fl_logf(&runtime->log, FINLUA_WARN, (fl_subject){finalizer->key, t->label.data},
                "key released WITHOUT cleanup: %s", result.message);
    }
    t->tally->failures = result.outcome == FINLUA_FAILED ? t->tally->failures + 1 : 0;
    if (result.outcome == FINLUA_FAILED)
        result.wait = fl_clock_backoff(&runtime->clock, finalizer->retry_min, finalizer->retry_max,
                                       t->tally->failures);
    if (result.outcome == FINLUA_RELEASED) {
        fl_json_each (name, finalizer->names)
            fl_meta_remove_finalizer(t->pass->object, fl_json_string(name));
        t->pass->updated = true;
        drop_tally(&t->tally->node, &t->engine->tallies);
    } else {
        fl_pass_retry_in(t->pass, fmax(FL_SHORTEST_WAIT, fmin(result.wait, left)));
    }
    note(t, finalizer->key, result.outcome, result.message, attempts);
    fl_buf_free(&gave_up);
}

static void clean_up(turn *t, fl_finalizer *finalizer)
{
    finlua_engine *engine = t->engine;
    fl_json *object = fl_json_copy(t->pass->object);
    fl_error err;

    if (!object || !(t->tally = tally_for(t, finalizer->key))) {
        t->pass->out_of_memory = true;
        fl_json_free(object);
        return;
    }
    fl_attempt facts = {.about = {finalizer->key, t->label.data},
                        .number = ++t->tally->attempts,
                        .timeout = finalizer->timeout};
    if (!fl_finalizer_selects(finalizer, object, engine->runtime.own_namespace, &facts.selected,
                              &err))
        facts.selection_error = err.message;
    if (finalizer->metadata_only)
        fl_object_trim(object);
    t->finalizer = finalizer;
    if (!(t->call = finalizer->runner->start(finalizer->runner, &facts, object, on_attempted, t)))
        t->pass->out_of_memory = true;
    fl_json_free(object);
    while (t->call && !engine->stops)
        fl_loop_turn(engine->runtime.loop);
    if (t->call) {
        fl_call_cancel(&t->call);
        t->was_stopped = true;
        fl_pass_retry_in(t->pass, finalizer->retry_min);
        note(t, finalizer->key, FINLUA_FAILED, "the engine was stopped", facts.number);
    }
}

static bool is_of_its_resource(const turn *t, const fl_finalizer *finalizer)
{
    fl_json_each (name, finalizer->resources) {
        const fl_kind *kind = fl_memory_find(t->kinds, fl_json_string(name));

        if (kind && fl_kind_same_resource(kind, t->kind))
            return true;
    }
    return false;
}

static void add_key(turn *t, const fl_finalizer *finalizer)
{
    bool selected = false, added = false;
    fl_error err;

    if (!fl_finalizer_selects(finalizer, t->pass->object, t->engine->runtime.own_namespace,
                              &selected, &err) ||
        (selected && !fl_meta_add_finalizer(t->pass->object, finalizer->key, &added, &err))) {
        fl_pass_retry_in(t->pass, err.status == FINLUA_ERR_SCRIPT ? finalizer->retry_max : 1);
        note(t, finalizer->key, FINLUA_FAILED, err.message, 0);
    } else {
        t->pass->updated = t->pass->updated || added;
        note(t, finalizer->key, added ? FINLUA_ADDED : FINLUA_SKIPPED, "", 0);
    }
}

/* On the `last` round a key that `after` holds back says so. */
static void take_turn(turn *t, const char *key, bool last)
{
    const fl_keys keys = fl_script_set_keys(&t->engine->scripts);
    fl_finalizer *finalizer = (fl_finalizer *)keys.find(keys.context, key);
    const fl_json *object = t->pass->object;
    const char *blocker = finalizer ? fl_after_blocker(finalizer, keys, object) : NULL;
    fl_error message;

    if (!finalizer || fl_json_get(t->pass->outcomes, key))
        return;
    fl_finalizer_retain(finalizer); /* a running engine may reload meanwhile */
    if (!is_of_its_resource(t, finalizer)) {
        fl_error_set(&message, FINLUA_OK, "its resource does not name %s", t->kind->name);
        note(t, key, fl_finalizer_is_due(finalizer, object) ? FINLUA_FAILED : FINLUA_SKIPPED,
             message.message, 0);
    } else if (fl_decide(object, key) == FL_ACTION_ADD) {
        add_key(t, finalizer);
    } else if (!fl_finalizer_is_due(finalizer, object)) {
        note(t, key, FINLUA_SKIPPED, "", 0);
    } else if (!blocker) {
        clean_up(t, finalizer);
    } else if (last) {
        fl_error_set(&message, FINLUA_OK, "%s goes first", blocker);
        note(t, key, FINLUA_WAITING, message.message, 0);
    }
    fl_finalizer_release(finalizer);
}

static bool take_turns(finlua_engine *engine, fl_pass *pass, bool *was_stopped, fl_error *err)
{
    turn t = {.engine = engine,
              .pass = pass,
              .kinds = fl_memory_new(&engine->runtime.clock),
              .moved = true};
    const fl_json *object = pass->object;
    const bool ok =
        ((t.kinds && (pass->keys = fl_script_set_list(&engine->scripts))) || fl_no_memory(err)) &&
        (t.kind = fl_memory_guess(t.kinds, object, err));

    fl_object_label(&t.label, fl_meta_string(object, FL_META_kind),
                    fl_meta_string(object, FL_META_namespace),
                    fl_meta_string(object, FL_META_name));
    for (bool last = false; ok && !last && !pass->out_of_memory;) {
        last = !t.moved;
        t.moved = false;
        fl_json_each (key, pass->keys)
            take_turn(&t, fl_json_key(key), last);
    }
    if (t.kinds)
        t.kinds->free(t.kinds);
    fl_buf_free(&t.label);
    *was_stopped = t.was_stopped;
    return ok;
}

finlua_status finlua_engine_finalize(finlua_engine *engine, const char *json, size_t length,
                                     finlua_result **result, finlua_error *error)
{
    fl_error err;

    if (result)
        *result = NULL;
    if (!fl_engine_enter(engine, json && result, error))
        return FINLUA_ERR_MISUSE;
    if (!engine->service.is_running)
        engine->stops = 0;
    if (!engine->service.is_ending)
        fl_engine_heed_reload(engine);
    if (!fl_script_set_check(&engine->scripts, &err)) {
        err.status = FINLUA_ERR_INPUT; /* there is no result */
        return fl_engine_leave(engine, false, &err, error);
    }

    fl_json *object = fl_object_parse(json, length, &err);
    bool was_stopped = false;
    fl_pass pass;
    fl_pass_begin(&pass, &(fl_registry){0}, object);
    const bool ok = object && take_turns(engine, &pass, &was_stopped, &err) &&
                    fl_result_conclude(&pass, result, &err);
    if (*result && was_stopped)
        err.status = FINLUA_ERR_STOPPED;
    fl_pass_free(&pass);
    if (!engine->service.is_running)
        engine->stops = 0;
    return fl_engine_leave(engine, ok, &err, error);
}

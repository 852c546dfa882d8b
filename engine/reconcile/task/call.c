#include "reconcile/task/call.h"

#include <string.h>

#include "core/protects.h"
#include "core/records.h"
#include "core/rivals.h"
#include "object/names.h"
#include "reconcile/holds/holds.h"
#include "reconcile/holds/rivals.h"
#include "reconcile/home/home.h"
#include "reconcile/report/report.h"
#include "reconcile/task/cleanup.h"
#include "reconcile/task/hosted.h"

#define PAUSES_POLL_SECONDS 0.005 /* until the Leases have first been read */

/* Ends a key's turn that has needed no task. */
static void answer(fl_host_call *call, const fl_slot *slot, finlua_outcome outcome,
                   const char *message)
{
    if (outcome == FINLUA_FAILED)
        fl_slot_log(slot, call->pass->object, FINLUA_WARN, "failed: %s", message);
    fl_host_call_note(call, slot->key, outcome, message);
    fl_slot_report(slot, call->pass->object, outcome, message);
}

static void fail_to_select(fl_host_call *call, const fl_slot *slot, const fl_error *err)
{
    fl_pass_retry_in(call->pass, err->status == FINLUA_ERR_SCRIPT ? slot->finalizer->retry_max : 1);
    answer(call, slot, FINLUA_FAILED, err->message);
}

static void add_key(fl_host_call *call, fl_slot *slot)
{
    fl_json *object = call->pass->object;
    bool selected = false, added = false;
    fl_error err;

    if (fl_slot_adds(slot, fl_meta_string(object, FL_META_namespace)) &&
        call->keying != FINLUA_KEYS_NOT_STORED &&
        (!fl_finalizer_selects(slot->finalizer, object, call->reconciler->options.own_namespace,
                               &selected, &err) ||
         (selected && !fl_meta_add_finalizer(object, slot->key, &added, &err)) ||
         (added &&
          !fl_id_write(object, object, fl_id_to_write(object, call->reconciler->adoptions)) &&
          !fl_no_memory(&err)))) {
        fail_to_select(call, slot, &err);
        return;
    }
    if (added)
        fl_slot_log(slot, object, FINLUA_INFO, "key added");
    slot->counts.added += added;
    call->pass->updated = call->pass->updated || added;
    answer(call, slot, added ? FINLUA_ADDED : FINLUA_SKIPPED, "");
}

/* Hosts whose keys say nothing of the selection */

/* Whether the key selects the object, or has already begun to work on it. */
static bool is_owed(const fl_host_call *call, const fl_finalizer *finalizer, bool *owed,
                    fl_error *err)
{
    const fl_json *object = call->pass->object;

    *owed = fl_annotation_find(object, FL_HELD_PREFIX, finalizer->names) ||
            fl_annotation_find(object, FL_JOURNAL_PREFIX, finalizer->names);
    return *owed || fl_finalizer_selects(finalizer, object, call->reconciler->options.own_namespace,
                                         owed, err);
}

/* True if the key's turn is over, since its cleanup is not owed or that cannot be told. */
static bool skip_unless_owed(fl_host_call *call, const fl_slot *slot)
{
    const fl_finalizer *finalizer = slot->finalizer;
    static const char why[] = "the script does not select it";
    bool owed = false;
    fl_error err;

    if (!is_owed(call, finalizer, &owed, &err)) {
        fail_to_select(call, slot, &err);
        return true;
    }
    if (owed)
        return false;
    fl_json_each (name, finalizer->names)
        fl_meta_remove_finalizer(call->pass->object, fl_json_string(name));
    call->pass->updated = call->pass->updated || call->keying == FINLUA_KEYS_ON_ALL;
    fl_slot_log(slot, call->pass->object, FINLUA_INFO, "no cleanup runs: %s", why);
    answer(call, slot, FINLUA_SKIPPED, why);
    return true;
}

/* Puts the key on the object for this call, unless a mark says that its cleanup has succeeded. */
static bool assume_key(fl_host_call *call, const fl_finalizer *finalizer)
{
    fl_json *object = call->pass->object;
    fl_auto_json *mark = fl_mark_read(object, FL_CLEANED_PREFIX, finalizer->names);
    return mark || fl_json_append(
                       fl_json_ensure(fl_json_get(object, "metadata"), "finalizers", FL_JSON_ARRAY),
                       fl_json_new_string(finalizer->key));
}

static bool assume_keys(fl_host_call *call, const fl_finalizer *finalizer)
{
    bool ok = (call->own_metadata = fl_json_new_object()) &&
              fl_json_copy_member(call->own_metadata, fl_json_get(call->pass->object, "metadata"),
                                  "finalizers") &&
              assume_key(call, finalizer);

    fl_json_each (name, finalizer->after) {
        const fl_finalizer *earlier = fl_reconciler_find(call->reconciler, fl_json_string(name));
        bool owed = false;

        if (ok && earlier && fl_host_call_is_for(call, earlier) &&
            (!is_owed(call, earlier, &owed, &(fl_error){0}) || owed))
            ok = assume_key(call, earlier);
    }
    return ok;
}

/* Turns */

static void take_turn(fl_host_call *call, fl_slot *slot)
{
    const fl_finalizer *finalizer = slot->finalizer;
    fl_pass *pass = call->pass;
    fl_error why;

    if (call->keying == FINLUA_KEYS_NOT_STORED && !call->own_metadata &&
        fl_meta_is_deleting(pass->object) && !assume_keys(call, finalizer)) {
        pass->out_of_memory = true;
        return;
    }
    const bool is_due = fl_finalizer_is_due(finalizer, pass->object);
    const fl_facts facts = fl_facts_for(call->reconciler, finalizer);
    const bool needs_key = !is_due && fl_decide(finalizer, pass->object, &facts).need;
    if (!fl_host_call_is_for(call, finalizer)) {
        fl_error_set(&why, FINLUA_OK, "its resource does not name %s", call->kind->name);
        answer(call, slot, is_due ? FINLUA_FAILED : FINLUA_SKIPPED, why.message);
    } else if (!is_due && !needs_key) {
        fl_hosted_forget(slot, call->node.key);
        answer(call, slot, FINLUA_SKIPPED, "");
    } else if (fl_slot_yields(slot, fl_meta_string(pass->object, FL_META_namespace))) {
        fl_pass_retry_in(pass, FL_RIVAL_GRACE_SECONDS);
        answer(call, slot, is_due ? FINLUA_WAITING : FINLUA_SKIPPED,
               "another engine has the key, so this one stands by");
    } else if (finalizer->protects && !call->is_served) {
        answer(call, slot, FINLUA_FAILED, FL_PROTECTS_NEEDS_A_WATCH);
    } else if (finalizer->on_deselect && !call->is_served) {
        answer(call, slot, FINLUA_FAILED, FL_DESELECTION_NEEDS_A_WATCH);
    } else if (finalizer->soft_delete > 0 && !call->is_served) {
        answer(call, slot, FINLUA_FAILED, FL_SOFT_DELETE_NEEDS_A_HOME);
    } else if (is_due && !fl_finalizer_retains(finalizer, pass->object) &&
               fl_soft_period(finalizer, facts.keys, pass->object) > 0) {
        fl_pass_retry_in(pass, 1);
        answer(call, slot, FINLUA_WAITING, "the engine's own watch saves it as a tombstone");
    } else if (needs_key) {
        add_key(call, slot);
    } else if (call->stop_reason) {
        call->was_stopped = true;
        fl_pass_retry_in(pass, finalizer->retry_min);
        answer(call, slot, FINLUA_FAILED, call->stop_reason);
    } else if (!call->keying || !skip_unless_owed(call, slot)) {
        pass->out_of_memory = !fl_holds_count(slot, pass->object) || !fl_hosted_begin(call, slot);
    }
}

/* The first key with no outcome yet that waits for no other, or else the first that does. */
static fl_slot *next_slot(fl_host_call *call)
{
    const fl_keys keys = {fl_reconciler_find, call->reconciler};
    fl_pass *pass = call->pass;
    fl_slot *blocked = NULL;

    fl_json_each (key, pass->keys) {
        fl_slot *slot = fl_slot_find(call->reconciler, fl_json_key(key));

        if (!slot || fl_json_get(pass->outcomes, slot->key))
            fl_json_free(fl_json_detach(pass->keys, key));
        else if (!fl_meta_is_deleting(pass->object) ||
                 !fl_after_blocker(slot->finalizer, keys, pass->object))
            return slot;
        else if (!blocked)
            blocked = slot;
    }
    return blocked;
}

static fl_host_call *first_about(const fl_host_call *call)
{
    fl_map_node *node = fl_map_find(&call->reconciler->first_calls, call->node.key);

    return node ? FL_OWNER(node, fl_host_call, node) : NULL;
}

/* Taking the place of a node that has just gone needs no memory. */
static void finish(fl_host_call *call)
{
    fl_map *first_calls = &call->reconciler->first_calls;
    fl_host_call *at = first_about(call);

    if (at == call) {
        fl_map_remove(first_calls, &call->node);
        if (call->follower) {
            fl_map_insert(first_calls, &call->follower->node);
            fl_host_call_go_on(call->follower, 0);
        }
    }
    for (; at; at = at->follower)
        if (at->follower == call)
            at->follower = call->follower;
    if (call->own_metadata && !fl_json_copy_member(fl_json_get(call->pass->object, "metadata"),
                                                   call->own_metadata, "finalizers"))
        call->pass->out_of_memory = true;
    fl_timer_stop(call->reconciler->options.clock, &call->timer);
    fl_list_remove(&call->link);
    fl_json_free(call->own_metadata);
    fl_buf_free(&call->id);
    call->done(call);
}

static void go_on(fl_timer *timer)
{
    fl_host_call *call = FL_OWNER(timer, fl_host_call, timer);
    fl_slot *slot;

    if (call->task) {
        fl_hosted_check_turn(call);
        return;
    }
    const fl_reading reading = call->reconciler->options.brakes->pauses.reading;
    if (!call->stop_reason &&
        (reading == FL_READING_PENDING ||
         (reading == FL_READING_DONE && !(fl_rivals_are_known(call->reconciler->rivals) &&
                                          fl_home_is_settled(call->reconciler->home))))) {
        fl_host_call_go_on(call, PAUSES_POLL_SECONDS);
        return;
    }
    while (!call->task && !call->pass->out_of_memory && (slot = next_slot(call)))
        take_turn(call, slot);
    if (!call->task)
        finish(call);
}

void fl_host_call_start(fl_reconciler *reconciler, fl_host_call *call)
{
    const fl_json *object = call->pass->object;

    call->reconciler = reconciler;
    call->timer.fire = go_on;
    fl_buf_puts(&call->id, fl_meta_string(object, FL_META_uid));
    if (!call->id.size)
        fl_meta_label(&call->id, object);
    call->node.key = fl_buf_text(&call->id);
    fl_list_append(&reconciler->calls, &call->link);

    fl_host_call *last = first_about(call);
    if (call->id.failed || (!last && !fl_map_insert(&reconciler->first_calls, &call->node)))
        call->pass->out_of_memory = true;
    while (last && last->follower)
        last = last->follower;
    if (last)
        last->follower = call;
    else
        fl_host_call_go_on(call, 0);
}

void fl_host_call_stop(fl_host_call *call, const char *reason)
{
    call->stop_reason = reason;
    if (call->task)
        fl_hosted_cancel(call);
    go_on(&call->timer);
}

bool fl_host_calls_stop(fl_reconciler *reconciler, bool cancels)
{
    static const char reason[] = "the engine was stopped";

    fl_list_each_of (fl_host_call, link, call, &reconciler->calls) {
        call->stop_reason = reason;
        if (cancels || !call->task || !call->task->run)
            fl_host_call_stop(call, reason);
    }
    return !fl_list_is_empty(&reconciler->calls);
}

/* Gives a live object every key that selects it, in one write. */
#include <stdio.h>
#include <string.h>

#include "object/meta.h"
#include "reconcile/work.h"

static void report_when(fl_slot *slot, const fl_json *object, const fl_error *err)
{
    const fl_reconciler_options *with = &slot->reconciler->with;
    const bool due = fl_complaint_is_due(&slot->complaint, with->clock, err->message);
    fl_buf label = {0};

    slot->counts.faults++;
    fl_object_label(&label, fl_meta_string(object, FL_META_kind),
                    fl_meta_string(object, FL_META_namespace),
                    fl_meta_string(object, FL_META_name));
    fl_logf(with->log, due ? FINLUA_ERROR : FINLUA_DEBUG, (fl_subject){slot->key, label.data},
            "key not added: %s", err->message);
    fl_reconciler_report(slot->reconciler, &(fl_report){.key = slot->key,
                                                        .uid = fl_meta_string(object, FL_META_uid),
                                                        .object = fl_buf_text(&label),
                                                        .outcome = FINLUA_FAILED,
                                                        .message = err->message});
    fl_buf_free(&label);
}

bool fl_slot_wants(fl_slot *slot, const fl_json *object, bool *later)
{
    bool selected = false;
    fl_error err;

    if (fl_meta_is_deleting(object) ||
        fl_decide(slot->finalizer, object,
                  &(fl_facts){.own_namespace = slot->reconciler->with.own_namespace})
                .need != FL_NEEDS_KEY)
        return false;
    if (fl_finalizer_selects(slot->finalizer, object, slot->reconciler->with.own_namespace,
                             &selected, &err))
        return selected;
    if (err.status == FINLUA_ERR_SCRIPT)
        report_when(slot, object, &err);
    else
        *later = true;
    return false;
}

static fl_json *plan_keys(fl_editor *editor, fl_error *err)
{
    fl_run *run = FL_OWNER(editor, fl_run, editor);
    fl_json *wanted = fl_json_new_object();
    const fl_json *have = fl_meta_get(editor->seen, FL_META_finalizers);
    bool added,
        ok = wanted && (!have || fl_meta_set(wanted, FL_META_finalizers, fl_json_copy(have), err));

    fl_json_free(run->given);
    run->given = fl_json_new_array();
    run->undecided = false;
    fl_list_each (at, &run->task->source->bindings) {
        fl_slot *slot = FL_OWNER(at, fl_binding, in_source)->slot;

        /* A `when` that came with a reload waits for the list that follows it. */
        if (!ok || FL_OWNER(at, fl_binding, in_source)->permit != FL_PERMIT_GRANTED ||
            (slot->finalizer->runner->when && !editor->seen_whole) ||
            !fl_slot_wants(slot, editor->seen, &run->undecided))
            continue;
        ok = fl_meta_add_finalizer(wanted, slot->key, &added, err) &&
             fl_json_append(run->given, fl_json_new_string(slot->key));
    }
    fl_json *patch = fl_plan_finalizers(editor->seen, ok ? wanted : NULL, err);
    fl_json_free(wanted);
    return patch;
}

static void back_off(fl_task *task)
{
    fl_clock *clock = task->source->reconciler->with.clock;

    task->again = false; /* events do not cut a backoff short */
    fl_task_remember(task, NULL);
    fl_task_retry(task, fl_clock_backoff(clock, 0.2, 60, ++task->failures));
}

static void tell(const fl_run *run, const char *key, finlua_outcome outcome, const char *message)
{
    fl_reconciler_report(run->task->source->reconciler,
                         &(fl_report){.key = key,
                                      .uid = run->task->node.key,
                                      .object = fl_buf_text(&run->label),
                                      .outcome = outcome,
                                      .message = message,
                                      .updated = outcome == FINLUA_ADDED});
}

static void fail(fl_run *run, const fl_error *err)
{
    fl_source *source = run->task->source;
    const fl_reconciler_options *with = &source->reconciler->with;
    const fl_subject about = {fl_json_string(fl_json_first(run->given)), run->label.data};
    char cause[32];

    /* What refuses one object tends to refuse them all, each in its own words. */
    snprintf(cause, sizeof cause, "%d %d", (int)err->status, err->code);
    const bool due = fl_complaint_is_due(&source->adding_complaint, with->clock, cause);
    fl_logf(with->log, due ? FINLUA_ERROR : FINLUA_DEBUG, about,
            "cannot add the key, and will keep trying: %s", err->message);
    fl_json_each (key, run->given)
        tell(run, fl_json_string(key), FINLUA_FAILED, err->message);
    if (due && err->code == 403)
        fl_list_each (at, &source->bindings)
            fl_rbac_check(FL_OWNER(at, fl_binding, in_source));
    run->task->stumbled = true;
    back_off(run->task);
}

static void on_added(fl_editor *editor, fl_edit result, const fl_error *err)
{
    fl_run *run = FL_OWNER(editor, fl_run, editor);
    fl_task *task = run->task;
    fl_error dropped;

    if (result == FL_EDIT_FAILED) {
        fail(run, err);
        return;
    }
    fl_json_each (item, result == FL_EDIT_WRITTEN ? run->given : NULL) {
        const char *key = fl_json_string(item);

        if (!fl_meta_has_finalizer(editor->seen, key)) {
            fl_error_set(&dropped, FINLUA_ERR_REFUSED,
                         "the server accepted it and dropped it; does a webhook remove it?");
            fail(run, &dropped);
            return;
        }
        fl_logf(task->source->reconciler->with.log, FINLUA_INFO, (fl_subject){key, run->label.data},
                "key added");
        tell(run, key, FINLUA_ADDED, "");
        fl_list_each (at, &task->source->reconciler->slots)
            FL_OWNER(at, fl_slot, link)->counts.added +=
                strcmp(FL_OWNER(at, fl_slot, link)->key, key) == 0;
        fl_json_free(fl_json_detach(run->given, item));
    }
    if (result != FL_EDIT_GONE && run->undecided)
        back_off(task);
    else if (result != FL_EDIT_GONE && task->again)
        fl_task_retry(task, 0);
    else
        fl_task_free(task);
}

void fl_adding_start(fl_task *task)
{
    if (fl_task_begin(task))
        fl_editor_write(&task->run->editor, task->source->whole, NULL, plan_keys, on_added);
    else
        back_off(task);
}

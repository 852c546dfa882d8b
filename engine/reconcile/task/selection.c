#include "reconcile/task/selection.h"

#include "reconcile/report/annotation.h"
#include "reconcile/report/report.h"
#include "reconcile/task/retry.h"

static uint32_t bit_of(const fl_slot *slot)
{
    return UINT32_C(1) << fl_hash(slot->key) % 32;
}

uint32_t fl_slot_came_back(const fl_slot *slot, const fl_json *object)
{
    bool is_selected;

    return fl_deselection_of(slot->finalizer, object).state == FL_SELECTION_DESELECTED &&
                   fl_finalizer_selects(slot->finalizer, object,
                                        slot->reconciler->options.own_namespace, &is_selected,
                                        &(fl_error){0}) &&
                   is_selected
               ? bit_of(slot)
               : 0;
}

static bool has_come_back(const fl_slot *slot, const char *uid)
{
    fl_list_each_of (fl_binding, in_slot, binding, &slot->bindings) {
        const fl_task *adding =
            binding->source ? fl_task_find(&binding->source->additions, uid) : NULL;

        if (adding && adding->came_back & bit_of(slot))
            return true;
    }
    return false;
}

bool fl_slot_has_spent_record(const fl_slot *slot, const fl_json *object)
{
    return fl_selection_is_spent(slot->finalizer, (fl_keys){fl_reconciler_find, slot->reconciler},
                                 object);
}

/* A `when` that raises changes no record, and so deselects nothing. */
static bool decide(fl_slot *slot, const fl_json *object, bool gets_key, fl_selection *next,
                   bool *later)
{
    const fl_finalizer *finalizer = slot->finalizer;
    fl_error err;

    *next = (fl_selection){0};
    if (!gets_key && fl_slot_has_spent_record(slot, object))
        return true;
    if (gets_key ? !finalizer->on_deselect && !fl_selection_is_on(object)
                 : !fl_selection_matters(finalizer, object))
        return false;
    const fl_facts known = fl_facts_for(slot->reconciler, finalizer);
    fl_selection_facts facts = {gets_key, has_come_back(slot, fl_meta_string(object, FL_META_uid)),
                                known.own_namespace, known.pause, known.now};
    if (!gets_key && finalizer->on_deselect &&
        !fl_finalizer_selects(finalizer, object, facts.own_namespace, &facts.is_selected, &err)) {
        if (err.status == FINLUA_ERR_SCRIPT)
            fl_slot_fault(slot, object, "not deselected", &err);
        else
            *later = true;
        return false;
    }
    if (!fl_decide_selection(finalizer, object, &facts, next))
        return false;

    /* A resume that has not been read yet would pass for a later one. */
    const bool is_early = next->resume_after_ms && facts.pause.reading != FL_READING_DONE;
    *later = *later || is_early;
    return !is_early;
}

bool fl_slot_wants_record(fl_slot *slot, const fl_json *object, bool *later)
{
    return decide(slot, object, false, &(fl_selection){0}, later);
}

bool fl_slot_plan_record(fl_slot *slot, const fl_json *object, bool gets_key, fl_json *patch,
                         bool *later)
{
    fl_selection next;

    if (!decide(slot, object, gets_key, &next, later))
        return true;
    fl_json_each (annotation, fl_meta_get(object, FL_META_annotations))
        if (fl_annotation_goes_with(annotation, object, slot->finalizer->names, NULL) &&
            !fl_json_set(fl_json_ensure(fl_json_ensure(patch, "metadata", FL_JSON_OBJECT),
                                        "annotations", FL_JSON_OBJECT),
                         fl_json_key(annotation), fl_json_new_null()))
            return false;
    return !next.state || fl_selection_write(patch, object, slot->key, next);
}

bool fl_run_may_turn_back(const fl_run *run)
{
    return run->task->round &&
           fl_deselection_of(run->finalizer, run->editor.seen).state == FL_SELECTION_DESELECTED;
}

bool fl_run_turns_back(fl_run *run)
{
    bool is_selected;
    fl_error err;

    if (!fl_finalizer_selects(run->finalizer, run->editor.seen,
                              fl_task_options(run->task)->own_namespace, &is_selected, &err)) {
        fl_run_fail(run, "tell whether it is selected", &err);
        return true;
    }

    /* An event during the read may have shown that it has left again, and no other would come. */
    if (is_selected && !run->is_outdated)
        fl_task_end(run->task, FL_END_REVIVED);
    else if (is_selected || has_come_back(fl_task_slot(run->task), run->task->node.key))
        fl_task_rest(run->task, FL_REST_WAIT, 1, FL_PHASE_READ);
    else
        return false;
    return true;
}

static fl_json *plan_begun(fl_editor *editor, fl_error *err)
{
    const fl_run *run = FL_OWNER(editor, fl_run, editor);
    fl_selection record = fl_deselection_of(run->finalizer, editor->seen);

    if (fl_version_hash(editor->seen) != run->judged_version)
        return fl_plan_nothing(err);
    record.state = FL_SELECTION_BEGUN;
    fl_json *patch = fl_json_new_object();
    return fl_json_keep_if(patch,
                           fl_selection_write(patch, editor->seen, run->finalizer->key, record) ||
                               fl_no_memory(err));
}

void fl_run_mark_begun(fl_run *run, fl_edited_fn done)
{
    fl_annotation_cancel(run->task);
    run->judged_version = fl_version_hash(run->editor.seen);
    run->editor.pins_version = true;
    fl_editor_write(&run->editor, run->editor.seen_whole, NULL, plan_begun, done);
}

#include "reconcile/task/retry.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "core/policy.h"
#include "reconcile/report/report.h"
#include "reconcile/watch/rights.h"

const fl_finalizer *fl_run_owner(const fl_run *run)
{
    const fl_finalizer *serving = fl_task_slot(run->task)->finalizer;

    return serving ? serving : run->finalizer;
}

/* Steps run again after each reset of their journal, so those must come ever more slowly. */
static double delay_after_reset(fl_task *task)
{
    task->history.is_news = false;
    task->news = FL_NEWS_NONE;
    if (task->history.resets == 2)
        fl_task_log(task, FINLUA_WARN,
                    "somebody keeps resetting the annotation " FL_JOURNAL_PREFIX
                    "%s, so its steps run again, with backoff",
                    fl_task_slot(task)->key);
    return fl_clock_backoff(fl_task_options(task)->clock, 0.5, 300, task->history.resets);
}

void fl_cleanup_keep(fl_task *task, fl_note note)
{
    /* Only what has succeeded or been given up is taken up where it stopped. */
    const bool resumes = task->pending && task->pending->verdict;
    const bool owes_journal = task->pending && fl_steps_are_unsaved(&task->pending->steps);

    /* The watch has shown that nothing is held any more, so only the ending is news. */
    if (task->ending && task->ending != FL_END_DISMISSED) {
        fl_task_end(task, task->ending);
        return;
    }
    if (task->run && task->news)
        note.delay = 0;
    if (task->history.is_news && note.delay >= 0)
        note.delay = fmax(note.delay, delay_after_reset(task));
    task->group->subject->keep(task, &note);
    if (!resumes && !owes_journal)
        fl_task_forget_pending(task);
    fl_task_rest_under(task, note.rest, note.hold, note.delay,
                       owes_journal ? FL_PHASE_CHECKPOINT
                       : resumes    ? task->phase
                                    : FL_PHASE_READ);
}

void fl_cleanup_wait(fl_task *task, const fl_json *object, double delay, const char *why)
{
    fl_cleanup_keep(
        task, (fl_note){FL_REST_WAIT, FL_HOLD_NONE, delay, "waiting", why, object, FL_CAUSE_TURN});
}

void fl_cleanup_hold(fl_task *task, const fl_json *object, const fl_decision *decision)
{
    const double delay = decision->wait > 0 ? decision->wait : -1;
    char why[FL_EXPLANATION_SIZE];

    fl_explain_wait(why, fl_task_slot(task)->finalizer, task->standing, decision);
    fl_task_remember(task, NULL);
    task->news = FL_NEWS_NONE;
    fl_cleanup_keep(task, (fl_note){decision->hold ? FL_REST_HOLD : FL_REST_AFTER, decision->hold,
                                    delay, "waiting", why, object, FL_CAUSE_AFTER});
}

bool fl_cleanup_is_about_to_read(const fl_task *task)
{
    return task->phase == FL_PHASE_READ && task->rest != FL_REST_NONE &&
           task->rest != FL_REST_AFTER && task->rest != FL_REST_HOST && task->rest != FL_REST_SPENT;
}

bool fl_cleanup_has_succeeded(const fl_task *task)
{
    const fl_finalizer *serving = fl_task_slot(task)->finalizer;

    return serving && task->pending && task->pending->verdict == FL_SUCCEEDED &&
           fl_json_equal(task->pending->names, serving->names);
}

fl_facts fl_cleanup_facts(const fl_tasks *group, const fl_finalizer *finalizer)
{
    fl_facts facts = fl_facts_for(group->reconciler, finalizer);

    facts.due = group->subject->due;
    facts.edit_seen_at = group->slot->edit_seen_at;
    facts.keeps_tombstones = group->subject->keeps_tombstones;
    return facts;
}

fl_decision fl_cleanup_decide_hold(const fl_task *task, const fl_finalizer *finalizer)
{
    const fl_facts facts = fl_cleanup_facts(task->group, finalizer);

    return fl_decide_hold(finalizer, task->standing, &facts);
}

double fl_cleanup_age(const fl_task *task, const fl_finalizer *finalizer)
{
    const fl_facts facts = fl_cleanup_facts(task->group, finalizer);

    return fl_age_of(finalizer, task->standing, &facts);
}

static bool give_up(fl_run *run, const char *why)
{
    fl_pending *pending = run->task->pending;
    fl_buf note = {0};

    fl_explain_giving_up(&note, fl_run_owner(run), why);
    char *message = fl_buf_take(&note);
    if (!message)
        return false;
    free(pending->message);
    pending->result.message = pending->message = message;
    pending->verdict = FL_GIVEN_UP;
    fl_changes_clear(&pending->changes);
    return true;
}

static void follow_policy(fl_run *run, const fl_result *result, const char *headline)
{
    fl_task *task = run->task;
    const fl_reconciler_options *options = fl_task_options(task);
    const fl_facts facts = {.age = fl_cleanup_age(task, fl_run_owner(run)),
                            .failures = task->failures,
                            .chance = fl_clock_chance(options->clock)};
    const fl_next next = fl_after_attempt(fl_run_owner(run), result, &facts);

    task->failures = next.failures;
    task->cause = result->cause;
    if (next.action == FL_ACTION_GIVE_UP && !give_up(run, result->message))
        follow_policy(run, &FL_OUT_OF_MEMORY, headline);
    else if (next.action == FL_ACTION_RELEASE || next.action == FL_ACTION_GIVE_UP)
        fl_task_advance(task, FL_PHASE_RELEASE);
    else
        fl_cleanup_keep(task,
                        (fl_note){next.action == FL_ACTION_WAIT ? FL_REST_WAIT : FL_REST_BACKOFF,
                                  FL_HOLD_NONE, next.delay, headline, result->message,
                                  run->editor.seen, result->cause});
}

void fl_run_conclude(fl_run *run)
{
    const fl_result result = run->task->pending->result;
    char failed[48] = "";

    if (result.outcome == FINLUA_FAILED)
        snprintf(failed, sizeof failed, "attempt %u failed", run->task->attempts);
    follow_policy(run, &result, *failed ? failed : "waiting");
}

void fl_run_drop_changes(fl_run *run)
{
    fl_changes_clear(&run->task->pending->changes);
    fl_run_conclude(run);
}

void fl_run_settle(fl_run *run, fl_verdict verdict, const char *why)
{
    fl_task *task = run->task;

    fl_task_forget_pending(task);
    if (!(task->pending = calloc(1, sizeof *task->pending)) ||
        !(task->pending->names = fl_json_copy(run->finalizer->names))) {
        fl_task_forget_pending(task);
        fl_run_fail(run, "release the key", &FL_NO_MEMORY);
        return;
    }
    task->pending->verdict = verdict;
    task->pending->judged_version = task->round ? fl_version_hash(run->editor.seen) : 0;
    task->pending->result = (fl_result){
        .outcome = FINLUA_RELEASED, .message = why, .is_retained = verdict == FL_SUCCEEDED};
    fl_task_advance(task, FL_PHASE_SAVE);
}

void fl_run_fail(fl_run *run, const char *doing, const fl_error *err)
{
    const fl_task *task = run->task;
    const bool was_saving = task->phase == FL_PHASE_SAVE;
    const fl_cause cause = err->status == FINLUA_ERR_MEMORY ? FL_CAUSE_MEMORY
                           : was_saving                     ? FL_CAUSE_SAVE
                                                            : FL_CAUSE_STORE;
    fl_error told = *err;

    fl_error_wrap(&told, "cannot %s", doing);
    if (err->code == 403 && task->group == &fl_task_slot(task)->cleanups[FL_STORED])
        fl_rights_doubt(task->source, task->namespace);

    /* This attempt's changes will be dropped: the cleanup has to run again anyway, and must not
     * wait for a write that may never pass. */
    if (was_saving && !task->pending->verdict) {
        char start[400];

        fl_text_copy(start, sizeof start, task->pending->result.message);
        fl_error_set(&told, told.status, "attempt %u %s: %s; and %s", task->attempts,
                     task->pending->result.outcome == FINLUA_WAITING ? "waits" : "failed", start,
                     told.message);
    }
    follow_policy(run,
                  &(fl_result){.outcome = FINLUA_FAILED, .cause = cause, .message = told.message},
                  "key held");
}

bool fl_run_is_stopped_by(fl_run *run, const char *doing, fl_edit result, const fl_error *err)
{
    if (result == FL_EDIT_GONE)
        fl_task_end(run->task, FL_END_OBJECT_GONE);
    else if (result == FL_EDIT_FAILED)
        fl_run_fail(run, doing, err);
    return result == FL_EDIT_GONE || result == FL_EDIT_FAILED;
}

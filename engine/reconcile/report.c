/* What the reconciler tells its owner, and the cluster. */
#include <stdlib.h>

#include "reconcile/work.h"

typedef struct pending {
    fl_link link;
    fl_reconciler *reconciler;
    fl_call *call;
} pending;

void fl_reconciler_report(const fl_reconciler *reconciler, const fl_report *report)
{
    if (reconciler->with.report)
        reconciler->with.report(reconciler->with.context, report);
}

static void on_posted(void *context, const fl_error *err)
{
    pending *p = context;

    (void)err;
    p->reconciler->event_count--;
    fl_list_remove(&p->link);
    free(p);
}

void fl_reconciler_notify(fl_reconciler *reconciler, const fl_event *event)
{
    const fl_reconciler_options *with = &reconciler->with;
    pending *p = calloc(1, sizeof *p);

    if (p && (p->call = fl_event_post(with->clock, with->log, with->store, event, on_posted, p))) {
        p->reconciler = reconciler;
        reconciler->event_count++;
        fl_list_append(&reconciler->events, &p->link);
    } else {
        free(p);
    }
}

void fl_reconciler_drop_events(fl_reconciler *reconciler)
{
    fl_list_drain (at, &reconciler->events) {
        fl_call_cancel(&FL_OWNER(at, pending, link)->call);
        free(FL_OWNER(at, pending, link));
    }
}

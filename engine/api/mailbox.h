/* Calls of the host that it answers later, from any thread. A call has two owners, the engine and
 * the host. Its answer goes through a mailbox that lasts until the engine and every call have let
 * go of it. */
#ifndef FL_API_MAILBOX_H
#define FL_API_MAILBOX_H

#include "daemon/runtime.h"
#include "finlua/host.h"

typedef struct fl_question {
    /* Makes the call. It comes from a timer, so that no Lua frame is under the host's. */
    void (*ask)(const void *callee, finlua_call *call, const fl_json *arguments);
    const void *callee; /* it outlives the call */
    finlua_cancel_fn cancel;
    void *cancel_context;
    fl_json *arguments; /* taken over */
    fl_subject about;
    const char *id;  /* may be NULL */
    double deadline; /* seconds since 1970; 0 for none */

    /* While a call for the same key is given up and not answered, the host gets this one only if it
     * has fewer than so many for that key. 0 for no limit. */
    unsigned limit;
} fl_question;

/* The handler's `done` gets the answer: the host's value or, if it has added rows, a list of their
 * keys and texts by turns. */
fl_call *fl_mailbox_ask(fl_runtime *runtime, fl_question question, fl_handler handler);

/* Tells the host that nobody needs the call any more, but still hands its answer on. False if the
 * host has not heard of the call, which should then be cancelled. */
bool fl_mailbox_give_up(fl_call *call);

void fl_mailbox_close(struct fl_post *post);

#endif

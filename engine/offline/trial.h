/* One run of `try`: the real reconciler takes objects through add, delete and cleanup, in the
 * engine's store in memory. */
#ifndef FL_OFFLINE_TRIAL_H
#define FL_OFFLINE_TRIAL_H

#include "offline/crash.h"
#include "offline/replies.h"
#include "offline/report.h"

typedef struct fl_trial {
    const finlua_trial *given;
    fl_try_report report;
    fl_replies replies;
    fl_crash crash;
    fl_reconciler *reconciler;
    fl_lua_command command; /* a sweep, a restore or an adoption */
    bool holds_time;        /* it settles without waiting for a tombstone, or a delay */
    char unknown[256];      /* a resource that is not there, if no key was tried; else "" */
} fl_trial;

/* It crashes the engine at that point, unless that is 0. Free the trial whatever happens. */
bool fl_trial_run(fl_trial *trial, finlua_engine *engine, const finlua_trial *given,
                  size_t crash_at, fl_error *err);
void fl_trial_free(fl_trial *trial);

/* Ends the reconciler as a kill would. */
void fl_offline_stop(finlua_engine *engine);

/* The tombstones in the engine's store, each as {header, view, name}. NULL when out of memory. */
fl_json *fl_trial_tombstones(finlua_engine *engine);

/* Approves the tombstones of that UID under the key, where NULL stands for any. Says whether there
 * was one. */
bool fl_trial_approve_tombstones(finlua_engine *engine, const char *uid, const char *key,
                                 const char *by);

#endif

/* Crash testing, for `try --crash` and finlua.testing. A run counts its crash points: each HTTP
 * request and each write to the store, just after it has had its effect and before its reply. It is
 * told at which of them to crash, and it keeps a ledger of what scripts have sent. */
#ifndef FL_OFFLINE_CRASH_H
#define FL_OFFLINE_CRASH_H

#include "core/ports.h"

typedef struct fl_crash {
    fl_http http; /* it notes each request, and passes it on to `inner` */
    fl_http *inner;
    const fl_log *log;
    size_t points, at; /* so far; and the one to crash at, from 1, or 0 for none */
    bool is_due;       /* the owner must crash the engine now, and clear this */
    bool out_of_memory;
    fl_buf last;     /* what happened at that point */
    fl_json *ledger; /* NULL until it is armed */
} fl_crash;

void fl_crash_init(fl_crash *crash, const fl_log *log, fl_http *inner);
void fl_crash_free(fl_crash *crash);

/* Starts counting. */
void fl_crash_arm(fl_crash *crash, size_t at);

/* For each request that the engine or a script makes of the store. */
void fl_crash_note(fl_crash *crash, const fl_request *request);

/* Adds to `repeated`, a list of {request, crashes, idempotent}, what a run with a crash has sent
 * more often than the `calm` one. Reads are left out. */
bool fl_crash_compare(fl_json *repeated, const fl_json *calm, const fl_json *ledger);

#endif

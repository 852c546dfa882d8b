/* Chooses the answer to a request or a call, for `try --reply` and for finlua.testing. */
#ifndef FL_OFFLINE_MATCH_H
#define FL_OFFLINE_MATCH_H

#include "core/ports.h"

/* Under both rules, the first match that has `times` left answers. */
typedef enum fl_match_rule {
    /* A reply file: `times` is 1 unless given, and once all are used up the last match repeats. */
    FL_MATCH_IN_TURN,

    /* A test: a match without `times` answers for ever, and a newer one replaces it. */
    FL_MATCH_AS_STUBS
} fl_match_rule;

/* `answers` is a list of maps, each of which may have `times`, and a `call` or a `method` and a
 * `url`. The one that is chosen counts that in `used`. NULL if none answers. */
const fl_json *fl_match_answer(fl_json *answers, fl_match_rule rule,
                               const fl_http_request *request);

/* Appends it as one line, with no secret. */
void fl_show_request(fl_buf *out, const fl_log *log, const fl_http_request *request);

#endif

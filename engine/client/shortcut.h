/* The rest of a long list, for a fraction of what its pages cost the API server.
 *
 * The server gives a whole list from its cache cheaply, but cannot always say that the cache is
 * current. So that list is used only to learn the names of the few objects that a sieve keeps. Each
 * of those is then read exactly as it was at the first page, and no stale state is ever reported.
 * What the cache did not have yet shows in a watch from `cache_version`. */
#ifndef FL_CLIENT_SHORTCUT_H
#define FL_CLIENT_SHORTCUT_H

#include "core/ports.h"

/* Zero it and set the first group of fields. */
typedef struct fl_shortcut {
    fl_store *store;
    fl_request scope; /* as a reflector's, with a sieve */

    /* Takes a list of at most one object. False gives the shortcut up. */
    bool (*take)(struct fl_shortcut *shortcut, const fl_json *list);

    /* Unless it `is_whole`, the pages from `continue_token` must be read after all. The shortcut
     * must then be stopped. */
    void (*done)(struct fl_shortcut *shortcut, bool is_whole);

    char *version, *continue_token; /* of the first page */
    char *cache_version;
    fl_call *call;
    fl_json *cached;
    const fl_json *next; /* among its items */
    int64_t least_version, uncounted;
} fl_shortcut;

/* Starts it, if the first page shows a long list of which the sieve keeps little. A cache from
 * before `least_version` is not used. */
bool fl_shortcut_start(fl_shortcut *shortcut, const fl_json *first_page, int64_t page_size,
                       int64_t least_version);

void fl_shortcut_stop(fl_shortcut *shortcut);

#endif

/* The scripts an engine serves, kept in step with their files.
 *
 * A reload is a transaction for each script: its new version serves only if it loads and its keys
 * are free, and until then the old one does. Changes are noticed by content.
 */
#ifndef FL_SCRIPT_RELOAD_SET_H
#define FL_SCRIPT_RELOAD_SET_H

#include "core/after.h"
#include "reconcile/reconciler.h"
#include "script/script.h"

typedef struct fl_script_set {
    const fl_script_options *options;
    fl_json *roots; /* each path given, to whether it is a folder */
    bool follows;
    fl_json *owners; /* by key, the "configmap:NAME/" that has served it last; may be NULL */

    /* By the path of a ConfigMap's script, the files of the version that served last, as a map for
     * fl_sources_read. It serves if the present version does not load. May be NULL. */
    fl_json *last_served;

    /* By "configmap:NAME/": {revision, copied, lost}. The first two are resource versions of that
     * ConfigMap: now, and when `last_served` was taken. `lost` is as fl_script_set_list_lost gave
     * it. May be NULL. */
    fl_json *records;

    /* With this, a script that is slow to load waits its turn, and the others do not wait for it.
     */
    bool paces_loads;
    double quick_seconds; /* that the next load gets */
    double slow_due;      /* when the next slow one may be tried */
    fl_timer slow_timer;

    uint64_t swaps;             /* rounds in which a script has come, gone or been refused */
    uint64_t reloads, refusals; /* new versions that were loaded and refused while serving */
    fl_link entries;
    fl_reconciler *reconciler; /* gets their finalizers; may be NULL */
    bool is_serving;           /* the engine runs, so no more paths will be added */
    bool refuses_protects;     /* the engine will watch nothing */
    bool refuses_soft_delete;  /* it can keep no tombstones */
    fl_timer timer;

    /* Hashes of all the files: at the last look, and when they were last loaded. */
    uint64_t seen, applied;
    fl_complaint complaint;
} fl_script_set;

void fl_script_set_init(fl_script_set *set, const fl_script_options *options);

/* Unloads every script, and frees the reconciler. The set then holds nothing, and may be used
 * again. */
void fl_script_set_clear(fl_script_set *set);

/* Loads a script or a folder. Every mistake in a script is logged; the error is then
 * FINLUA_ERR_SCRIPT, and the scripts without one are loaded all the same. */
bool fl_script_set_add(fl_script_set *set, const char *path, fl_error *err);

/* The same for text, which replaces an earlier one of that name. */
bool fl_script_set_put(fl_script_set *set, const char *name, const char *text, size_t size,
                       fl_error *err);

/* Brings the set in line with the services' `configmaps` and its `owners`. A script there that does
 * not load is only logged. False when out of memory. */
bool fl_script_set_follow_configmaps(fl_script_set *set);

/* Adds a finalizer of the host's, under the name of its key. */
bool fl_script_set_adopt(fl_script_set *set, fl_finalizer *finalizer, fl_error *err);

/* Takes out what one of those three has added under this name. */
bool fl_script_set_remove(fl_script_set *set, const char *name, fl_error *err);

/* The finalizers that serve: to look one up, and as a new sorted map whose keys are theirs. */
fl_keys fl_script_set_keys(const fl_script_set *set);
fl_json *fl_script_set_list(const fl_script_set *set);

/* Calls `visit` for each finalizer that serves, until that returns false. */
bool fl_script_set_each(const fl_script_set *set,
                        bool (*visit)(void *context, fl_finalizer *finalizer), void *context);

/* The same for each script. */
bool fl_script_set_each_script(const fl_script_set *set,
                               bool (*visit)(void *context, const fl_script *script),
                               void *context);

/* The first reason why a script whose path starts like this does not serve, or NULL. */
const char *fl_script_set_problem(const fl_script_set *set, const char *prefix);

/* Adds to the map, by the path of each such script, the names that it was refused because a script
 * from elsewhere had them. It does not get them until it is edited. False when out of memory. */
bool fl_script_set_list_lost(const fl_script_set *set, const char *prefix, fl_json *lost);

/* Whether a script whose path starts like this waits for its turn to be loaded. */
bool fl_script_set_is_loading(const fl_script_set *set, const char *prefix);

bool fl_script_set_is_from_configmap(const fl_script_set *set, const fl_finalizer *finalizer);

/* The path of a script of which no version serves, or NULL. Its keys are not known. */
const char *fl_script_set_unserved(const fl_script_set *set);

/* How many files hold a version that does not serve. */
size_t fl_script_set_count_refused(const fl_script_set *set);

/* Once every path is added: does each key that `after` names have a script, and each setting a use?
 */
bool fl_script_set_check(const fl_script_set *set, fl_error *err);

/* Hands the finalizers to the set's reconciler, which it makes or configures. With `follow`, it
 * does so again as the files change. */
fl_reconciler *fl_script_set_serve(fl_script_set *set, fl_reconciler_options options, bool follow,
                                   fl_error *err);

/* Frees that reconciler, if there is one. */
void fl_script_set_finish(fl_script_set *set);

void fl_script_set_stop_following(fl_script_set *set);

/* Gives every script a fresh state, as a new process would have. */
bool fl_script_set_restart(const fl_script_set *set, fl_error *err);

/* For a set that does not follow its files: loads what has changed. If that has yet to hold still,
 * it gives the seconds after which to look again, and otherwise 0. */
double fl_script_set_look(fl_script_set *set);

/* Loads every script again now, changed or not. */
void fl_script_set_reload(fl_script_set *set);

#endif

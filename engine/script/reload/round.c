/* One round of a reload: which of the new versions may serve. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/map.h"
#include "base/text.h"
#include "core/deselection.h"
#include "core/protects.h"
#include "core/registry.h"
#include "script/reload/shared.h"
#include "script/tokens.h"

/* What will serve if the round ends as it stands. */
static const fl_script *planned(const entry *e)
{
    return !e->accepted ? e->serving : e->present ? e->latest : NULL;
}

static void tell(const fl_script_set *set, entry *e, const char *problem)
{
    const char *consequence = !set->is_serving ? ""
                              : e->serving     ? " (the old version keeps serving)"
                                               : " (not loaded)";

    if (!e->problem)
        e->problem = strdup(problem);
    if (!e->told)
        fl_logf(set->options->services.log, FINLUA_ERROR, FL_NO_SUBJECT, "%s%s", problem,
                consequence);
}

const fl_finalizer *fl_round_find(const void *context, const char *name)
{
    const fl_script_set *set = context;
    const fl_finalizer *found = NULL;

    each_entry (at, set)
        found = found ? found : fl_script_find(planned(ENTRY(at)), name);
    return found;
}

/* The ConfigMap that served this name before the engine started keeps it, even while it does not
 * load. Gives the path of the script that it is kept for, if that is not `e`'s own ConfigMap. */
static const char *reserved_for(const fl_script_set *set, const entry *e, const char *name)
{
    const char *owner = fl_json_get_string(set->owners, name);

    if (!*owner || !e->is_from_configmap || fl_text_starts(e->path, owner) ||
        fl_script_find(e->serving, name))
        return NULL;
    each_entry (at, set) {
        const entry *other = ENTRY(at);

        if (other->present && fl_text_starts(other->path, owner) &&
            (fl_script_find(planned(other), name) || (!planned(other) && other->latest)))
            return other->path;
    }
    return NULL;
}

/* Of two that claim a name, the one that has it keeps it, and otherwise the first. */
static const entry *rival_for(const fl_script_set *set, const entry *e, const char *name)
{
    bool earlier = true;

    each_entry (at, set) {
        const entry *other = ENTRY(at);
        const fl_finalizer *theirs = fl_script_find(planned(other), name);

        earlier = earlier && other != e;
        if (other != e && theirs && !fl_script_find(e->serving, name) &&
            (earlier || fl_script_find(other->serving, name)))
            return other;
    }
    return NULL;
}

enum { EDITION_SIZE = 17 };

static const char *edition_of(char text[EDITION_SIZE], const fl_script *script)
{
    snprintf(text, EDITION_SIZE, "%016" PRIx64, fl_hash(fl_buf_text(&script->sources->text)));
    return text;
}

static bool note_lost(entry *e, const char *name)
{
    char edition[EDITION_SIZE];

    if (!e->lost)
        e->lost = fl_json_new_object();
    return fl_json_set_string(e->lost, name, edition_of(edition, e->latest));
}

/* Of the names that this engine or an earlier one has refused the script, keeps those that its
 * present text asked for. */
static void update_lost(const fl_script_set *set, entry *e)
{
    fl_auto_json *known = e->lost;
    const fl_json *const both[] = {
        known, fl_json_get(fl_script_set_record(set, e->path, "lost"), e->path)};
    char edition[EDITION_SIZE];

    e->lost = NULL;
    for (size_t i = 0; e->present && e->latest && i < FL_COUNT(both); i++)
        fl_json_each (name, fl_json_is(both[i], FL_JSON_OBJECT) ? both[i] : NULL)
            if (strcmp(fl_json_string(name), edition_of(edition, e->latest)) == 0)
                note_lost(e, fl_json_key(name));
}

/* Fails if another script has the name. One that a ConfigMap's script has lost to a script from
 * elsewhere does not pass to it when that goes, which may be for a moment only. */
static bool check_name(const fl_script_set *set, entry *e, const fl_finalizer *own,
                       const char *name, fl_error *err)
{
    const entry *rival = rival_for(set, e, name);
    const char *holder =
        rival ? fl_script_find(planned(rival), name)->origin : reserved_for(set, e, name);
    const char *owner = fl_json_get_string(set->owners, name);
    const bool can_lose = e->is_from_configmap && !e->is_falling_back &&
                          !fl_script_find(e->serving, name) &&
                          !(*owner && fl_text_starts(e->path, owner));

    if (!holder)
        return !can_lose || !fl_json_get(e->lost, name) ||
               fl_fail(err, FINLUA_ERR_SCRIPT,
                       "%s: key \"%s\" was another script's when this one asked for it; to take it "
                       "over, edit this script",
                       own->origin, name);
    const bool is_lost = can_lose && !(rival && fl_sources_are_neighbours(rival->path, e->path)) &&
                         note_lost(e, name);
    fl_error_taken(err, name);
    return fl_fail(err, err->status, "%s: %s, at %s%s", own->origin, err->message, holder,
                   is_lost ? "; to take it over, edit this script once the key is free" : "");
}

bool fl_round_allows_options(const fl_script_set *set, const fl_finalizer *finalizer, fl_error *err)
{
    const char *why =
        finalizer->protects && set->refuses_protects             ? FL_PROTECTS_NEEDS_A_WATCH
        : finalizer->on_deselect && set->refuses_protects        ? FL_DESELECTION_NEEDS_A_WATCH
        : finalizer->soft_delete > 0 && set->refuses_soft_delete ? FL_SOFT_DELETE_NEEDS_A_HOME
                                                                 : NULL;

    return !why || fl_fail(err, FINLUA_ERR_SCRIPT, "%s: key \"%s\": %s", finalizer->origin,
                           finalizer->key, why);
}

/* Until the scripts serve, more paths may come with the keys that `after` names. A version that
 * has served goes on without them, as it would have without a restart. */
static bool clashes(const fl_script_set *set, entry *e)
{
    const bool needs_after = (set->is_serving || e->is_from_configmap) && !e->is_falling_back;
    bool found = false;
    fl_error err;

    for (size_t i = 0; e->present && i < e->latest->finalizer_count; i++) {
        const fl_finalizer *own = e->latest->finalizers[i];

        fl_json_each (name, own->names) {
            if (check_name(set, e, own, fl_json_string(name), &err))
                continue;
            tell(set, e, err.message);
            found = true;
        }
        const fl_keys keys = {fl_round_find, set};
        if (!found && !(fl_after_check(own, keys, needs_after, &err) &&
                        fl_protects_check_names(own, keys, &err) &&
                        fl_round_allows_options(set, own, &err))) {
            tell(set, e, err.message);
            return true;
        }
    }
    return found;
}

const entry *fl_round_find_heir(const fl_script_set *set, const char *path, const char *key)
{
    each_entry (at, set) {
        const entry *other = ENTRY(at);

        if (other->latest && other->present && !other->accepted &&
            fl_sources_are_neighbours(other->path, path) &&
            (key ? fl_text_claims_key(fl_buf_text(&other->latest->sources->text), key)
                 : !other->is_slow))
            return other;
    }
    return NULL;
}

/* A key on its way to a file that does not load stays where it is. */
static bool drops_key_in_transit(const fl_script_set *set, entry *e)
{
    fl_error err;

    for (size_t i = 0; e->serving && i < e->serving->finalizer_count; i++) {
        const char *key = e->serving->finalizers[i]->key;
        const entry *heir = fl_round_find_heir(set, e->path, key);

        if (heir && !fl_round_find(set, key)) {
            fl_error_set(&err, FINLUA_ERR_SCRIPT, "%s: key \"%s\" moves to %s, which does not load",
                         e->path, key, heir->path);
            tell(set, e, err.message);
            return true;
        }
    }
    return false;
}

void fl_round_decide(fl_script_set *set)
{
    each_entry (at, set) {
        entry *e = ENTRY(at);
        const fl_buf *problems = e->present && e->latest ? &e->latest->problems : NULL;

        if (e->is_from_configmap && !e->is_falling_back)
            update_lost(set, e);
        e->accepted = !e->present || (problems && !problems->size);
        if (!problems || !problems->size || e->is_slow)
            continue;
        for (size_t i = 0; i < problems->size; i += strlen(problems->data + i) + 1)
            tell(set, e, problems->data + i);
        e->told = true;
    }

    /* Each refusal brings an old version back, whose keys may refuse another. */
    for (bool again = true; again;) {
        again = false;
        each_entry (at, set) {
            entry *e = ENTRY(at);

            if (e->accepted && (clashes(set, e) || drops_key_in_transit(set, e))) {
                e->accepted = false;
                e->told = again = true;
            }
        }
    }
}

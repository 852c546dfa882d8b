/* The stored formats. Each record is JSON in an annotation, and is read and written only here, for
 * the engine and the commands alike. records/journal.h has the journal of steps.
 *
 * Whoever may write an object may write its annotations, so a reader checks every field, and gives
 * a JSON map for the caller to free. A record has its version in `v`, and may gain fields within
 * one version. Fields named ...Ms are milliseconds since 1970. Nothing here does I/O. */
#ifndef FL_CORE_RECORDS_H
#define FL_CORE_RECORDS_H

#include "core/finalizer.h"
#include "object/names.h"

/* Sets the annotation to the record's text. It takes the record over, which may be NULL. */
bool fl_record_store(fl_json *annotations, const char *name, fl_json *record);

/* Records on an object that a key holds. Each is named by a prefix and the key. */

#define FL_HELD_PREFIX "finlua."                /* why the key is held */
#define FL_JOURNAL_PREFIX "steps.finlua."       /* its steps */
#define FL_RETRY_PREFIX "retry.finlua."         /* a request for an attempt now */
#define FL_APPROVED_PREFIX "approved.finlua."   /* a mark that lets the object past the holds */
#define FL_CLEANED_PREFIX "cleaned.finlua."     /* a mark of success, where a host stores no key */
#define FL_RETIRED_PREFIX "retired.finlua."     /* a mark that the cleanup is skipped on purpose */
#define FL_RESTORING_PREFIX "restoring.finlua." /* a mark that a restore has begun */

/* On a tombstone: an attempt may have started. */
#define FL_BEGUN_ANNOTATION "finlua/begun"

/* Whether an annotation of that name is one of those, for any key. */
bool fl_is_record_of_deletion(const char *name);

/* Whether the records show that the key's cleanup has begun. */
bool fl_has_begun(const fl_json *object, const fl_json *names);

/* The annotation with this prefix and the first of these names that has one, or NULL. A record
 * that was copied from another object does not count. */
const fl_json *fl_annotation_find(const fl_json *object, const char *prefix, const fl_json *names);

/* A map with the record under this prefix and the first of the names that can have an annotation.
 * It takes the record over. */
fl_json *fl_annotations_new(const char *prefix, const fl_json *names, fl_json *record,
                            fl_error *err);

/* Whether the annotation is removed together with the keys `names`. `heirs` is as for
 * fl_journal_goes_with. */
bool fl_annotation_goes_with(const fl_json *annotation, const fl_json *object, const fl_json *names,
                             const fl_json *heirs);

/* A list of `name`, and then the other names of its key that the object's records show. */
fl_json *fl_recorded_names(const fl_json *object, const char *name);

/* Why a key is held: {uid, outcome, cause, hold, message, attempts, at, next, orphaned,
 * begun, trippedAtMs, aliases}, of which any may be absent. docs/formats.md describes it. */
typedef struct fl_held {
    finlua_outcome outcome;
    fl_cause cause;   /* not stored under a hold */
    const char *hold; /* "" for none */
    const char *message;
    unsigned attempts;
    double at;                  /* seconds since 1970 */
    double delay;               /* until the next try; negative if no time is set */
    bool is_orphaned, is_plain; /* `orphaned` is true, or else false; with neither it is absent */
    int64_t tripped_at_ms; /* of the brake that holds it, if no Lease keeps the pause; else 0 */
} fl_held;

fl_json *fl_held_new(const fl_held *held, const fl_json *object, const fl_json *names);
fl_json *fl_held_read(const fl_json *object, const fl_json *names);

/* A list of the keys that have this record on the object. */
fl_json *fl_held_keys(const fl_json *object);

/* Whether a deleted object has the finalizer "orphan", or any key's record says that it had. */
bool fl_was_orphaned(const fl_json *object);

/* Whether the key's record says that it had not. */
bool fl_held_is_plain(const fl_json *object, const fl_json *names);

/* The `trippedAtMs` of the key's record, or 0. */
int64_t fl_held_tripped_at(const fl_json *object, const fl_json *names);

/* Whether the object's annotation says that a pause holds it. */
bool fl_held_is_paused(const fl_json *object, const fl_json *names);

/* Whether it says that a hold does which is judged after the pause, such as a delay. */
bool fl_held_is_past_pause(const fl_json *object, const fl_json *names);

/* An approval, a retirement, a restore or a success of one deleted object: {uid, atMs, by, reason}.
 */
fl_json *fl_mark_new(const fl_json *object, int64_t at_ms, const char *by, const char *reason);

/* The latest mark under any of the names, or NULL. One copied from another object is ignored. */
fl_json *fl_mark_read(const fl_json *object, const char *prefix, const fl_json *names);

/* A request for an attempt now: {uid, at, version}. The engine reacts to any change of its text. */
fl_json *fl_retry_request_new(const fl_json *object, double now);

/* A hash of the requests under all the names; 0 if there is none. */
uint32_t fl_retry_requests_hash(const fl_json *object, const fl_json *names);

/* Records on the Lease of pauses, which docs/formats.md describes. Each is named by a prefix and a
 * hash. */

#define FL_PAUSES_LEASE "finlua-pauses"
#define FL_PAUSE_PREFIX "pause.finlua/"
#define FL_CONFIRMATION_PREFIX "confirmed.finlua/"
#define FL_STOP_PREFIX "stop.finlua/"

enum { FL_PAUSE_NAME_SIZE = 48, FL_PAUSE_REASON_LIMIT = 500 };

/* An annotation's name: the prefix and a hash of the text. For a pause that is the key. */
void fl_pause_annotation(char name[FL_PAUSE_NAME_SIZE], const char *prefix, const char *text);

/* A pause or a resume: {key, paused, atMs, resumedAtMs, by, reason, brake, asked}. */
typedef struct fl_pause_change {
    bool is_on, is_brake;
    const char *by, *reason;
    const char *asked; /* a token for the engines to confirm; may be NULL */
    double now;        /* seconds since 1970 */
} fl_pause_change;

/* It is later than the key's last record, at `last_ms`, whatever the clocks say. */
fl_json *fl_pause_record_new(const char *key, fl_pause_change change, int64_t last_ms,
                             int64_t resumed_ms);

/* Unreadable text may be a pause, so it is read as one that began at `unreadable_ms`. NULL only
 * when out of memory. */
fl_json *fl_pause_record_read(const char *text, int64_t unreadable_ms);

typedef struct fl_shard {
    const char *engine;
    size_t number, count; /* a count of 0 stands for 1 */
} fl_shard;

/* One shard's answer to a pause: {engine, shard, shards, names, asked, running, runningCount}. */
fl_json *fl_confirmation_new(fl_shard shard, const fl_json *names, const char *asked);
fl_json *fl_confirmation_read(const char *text);
bool fl_confirmation_annotation(char name[FL_PAUSE_NAME_SIZE], fl_shard shard, const char *key);

/* Counts an attempt that is still under way. Only the first few are named. */
void fl_confirmation_add_running(fl_json *confirmation, const char *object);

/* A request of `finlua uninstall` not to add a key: {key, namespaces, untilMs, doneMs}, with no
 * `namespaces` for all, for which an empty list stands here. `done_ms` is 0 until the command has
 * succeeded. */
fl_json *fl_stop_new(const char *key, const fl_json *namespaces, int64_t until_ms, int64_t done_ms);

/* Stops of one key in different namespaces have different names. False when out of memory. */
bool fl_stop_annotation(char name[FL_PAUSE_NAME_SIZE], const char *key, const fl_json *namespaces);

/* The stops among the Lease's annotations, as a list. NULL if there are none. */
fl_json *fl_stops_read(const fl_json *annotations);

/* Whether an engine that started at `started` must obey the stop, which may be NULL. Both times are
 * seconds since 1970. */
bool fl_stop_applies(const fl_json *stop, double started, double now);

/* The record on an engine's own Lease: {engine, shard, shards, unelected, home, account, groups,
 * keys}; by name, its `claims` and what is `ownerless`; and by key, lists of what is `unwatched` or
 * `denied`, of the engines that it `standsBy` for, and of its other `rivals`. */

#define FL_ENGINE_RECORD "finlua/engine" /* also a label, by which the commands find the Lease */

fl_json *fl_engine_record_new(fl_shard shard, bool is_elected);
bool fl_engine_record_add_key(fl_json *record, const fl_json *names);

/* Says that its namespace is a home, and who the engine is to the server. Those two may be NULL. */
bool fl_engine_record_set_home(fl_json *record, const char *account, const fl_json *groups);

/* Adds to the key's list in that field. */
bool fl_engine_record_add(fl_json *record, const char *field, const char *key, const char *item);

/* An entry of `claims` or `ownerless`: {resources, protects, softDelete, namespaces, sinceMs}.
 * `namespaces` are those that the engine watches; an empty list stands for all. */
fl_json *fl_claim_new(const fl_finalizer *finalizer, const fl_json *namespaces, int64_t since_ms);

/* Puts the label and the record on the Lease, and takes the record over. */
bool fl_engine_record_store(fl_json *lease, fl_json *record);
fl_json *fl_engine_record_read(const fl_json *lease);

/* The record on a ConfigMap of scripts: {uid, content, served, problem, waiting, keys, lost},
 * where `keys` has {names, resources, protects} for each key. docs/formats.md describes it. */

#define FL_SERVES_RECORD "finlua/serves"

/* `content` is a hash of the scripts. `problem` is NULL if they load. */
fl_json *fl_serves_new(const fl_json *configmap, uint64_t content, const char *problem);
bool fl_serves_add_key(fl_json *serves, const fl_finalizer *finalizer);

/* NULL for none, and for one that was copied from another ConfigMap. */
fl_json *fl_serves_read(const fl_json *configmap);

/* Sets `served`, a hash of the scripts that serve. They are given as to fl_copy_new. */
bool fl_serves_set_served(fl_json *serves, const fl_json *scripts);

/* The settings of a ConfigMap's scripts, in its entry of this name: {set, secrets}. `set` maps
 * names to values, and `secrets` maps names to {secret, key}. */

#define FL_SETTINGS_ENTRY "finlua.settings"

/* Takes both maps over. */
fl_json *fl_settings_new(fl_json *set, fl_json *secrets);

/* Empty if there is no such entry. */
fl_json *fl_settings_read(const fl_json *configmap, fl_error *err);

/* A copy of the scripts that serve a ConfigMap: another ConfigMap, which the first one owns. */

#define FL_COPY_LABEL "finlua/served"

/* `scripts` has for the path of each script a map of its files' packed texts, by their paths. */
fl_json *fl_copy_new(const fl_json *configmap, const fl_json *scripts);

/* The ConfigMap's copy in a list, or NULL. */
const fl_json *fl_copy_find(const fl_json *copies, const fl_json *configmap);

/* Whether the copy, which may be NULL, has the scripts that this record calls `served`. */
bool fl_copy_is_of(const fl_json *copy, const fl_json *serves);

/* The resource version of a ConfigMap of scripts: when this copy of it was taken, and now. 0 if
 * unknown. */
int64_t fl_copy_revision(const fl_json *copy);
int64_t fl_copy_revision_now(const fl_json *configmap);

/* Adds the copy's scripts whose paths have the prefix to that map, unless it is damaged. False when
 * out of memory. */
bool fl_copy_read(const fl_json *copy, const char *prefix, fl_json *scripts);

#endif

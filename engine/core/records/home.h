/* The records that are objects of their own in the engine's home: tombstones and adoptions.
 * docs/formats.md has their formats. Nothing here does I/O. */
#ifndef FL_CORE_RECORDS_HOME_H
#define FL_CORE_RECORDS_HOME_H

#include "core/records.h"

#define FL_TOMBSTONE_RESOURCE "secrets.v1."
#define FL_TOMBSTONE_SELECTOR FL_RECORD_LABEL "=tombstone"
#define FL_ADOPTION_RESOURCE "leases.v1.coordination.k8s.io"
#define FL_ADOPTION_SELECTOR FL_RECORD_LABEL "=adoption"

/* A store in memory has a home too, which no Namespace stands for. */
#define FL_OFFLINE_HOME "finlua-home"
#define FL_OFFLINE_HOME_UID "offline"

enum { FL_RECORD_NAME_SIZE = 56 };

/* Whether a tombstone or an adoption could have this name. */
bool fl_is_record_name(const char *name);

/* A tombstone is a Secret. Its data is the object, and its annotations are a header and the records
 * that the object would have had: its journal, its marks and why it is held. */

typedef struct fl_tombstone {
    const char *key;
    const char *resource; /* the plural alone */
    const char *home_uid, *engine;
    const fl_json *object;      /* whole, or all that a key with metadata_only has seen of it */
    const fl_json *namespace;   /* the Namespace; may be NULL */
    const fl_json *names;       /* of the key, whose journal is taken along */
    const fl_json *dependents;  /* may be NULL */
    double period;              /* seconds from the deletion to the cleanup */
    bool is_orphaned, is_plain; /* as in fl_standing */
    bool is_late;               /* the object never had the key */
} fl_tombstone;

void fl_tombstone_name(char name[FL_RECORD_NAME_SIZE], const char *key, const char *uid);

/* The Secret to create. FINLUA_ERR_INPUT if the object is too large for one. */
fl_json *fl_tombstone_new(const fl_tombstone *tombstone, fl_error *err);

/* From the Secret's metadata: {key, resource, home, engine, period, orphaned, plain, late,
 * namespaceUid, object}, where `object` has only metadata. FINLUA_ERR_INPUT for a Secret that is
 * damaged, of a later version, or not what its name says. */
fl_json *fl_tombstone_header(const fl_json *secret, fl_error *err);

/* From its data: {object, namespaceLabels, dependents}. */
fl_json *fl_tombstone_contents(const fl_json *secret, const fl_json *header, fl_error *err);

/* The object as a cleanup sees it: deleted, with the one key, and with the Secret's records and
 * resource version. Unless `is_whole`, it has only what the header has. */
fl_json *fl_tombstone_view(const fl_json *secret, const fl_json *header, bool is_whole,
                           fl_error *err);

/* Turns a merge patch of that view into one of the Secret. Only annotations are kept. */
void fl_tombstone_narrow_patch(fl_json *patch);

/* The object to create in the place of a deleted one: without what the server and the engine had
 * written on it, and with that id unless it is "". Its annotation finlua/restored has `origins`:
 * {from, tombstones}, the UIDs that it replaces and those of the Secrets that it was made from. */
fl_json *fl_restored_new(const fl_json *object, const char *id, const fl_json *origins);

/* Those origins, or NULL. */
fl_json *fl_restored_read(const fl_json *object);

/* An adoption is a Lease that nobody holds, and is named by its id, so an id has only one. */

void fl_adoption_name(char name[FL_RECORD_NAME_SIZE], const char *id);

/* The Lease that gives the id to the object. */
fl_json *fl_adoption_new(const char *id, const fl_json *object, const char *home_uid, int64_t at_ms,
                         const char *by);

/* {id, uid, home, atMs, by, object}, where `object` is {apiVersion, kind, namespace, name}. Errors
 * are as for a tombstone's header. */
fl_json *fl_adoption_read(const fl_json *lease, fl_error *err);

#endif

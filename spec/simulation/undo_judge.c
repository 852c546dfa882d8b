#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "undo.h"

enum { BLIND_SECONDS = 35 }; /* the slowest look for a namesake, and the write after it */

static void note_object(undoing *u, fl_event_type type, const fl_json *object)
{
    const unsigned uid = life_of(object);
    fate *f = &u->fates[uid];
    const bool has_key = type != FL_DELETED && fl_meta_has_finalizer(object, KEY[0]);

    if (u->world->writer && f->has_key && !has_key && !f->is_retained &&
        !(u->period ? f->has_tombstone || f->was_cleaned || f->successor : f->was_cleaned))
        judge_fail(u->world, "%u has lost its key with no cleanup and no tombstone", uid);
    f->exists = type != FL_DELETED;
    f->has_key = has_key;
    f->had_key = f->had_key || has_key;
    if (f->deleted_at == 0 && (!f->exists || fl_meta_is_deleting(object)))
        f->deleted_at = u->world->clock.virtual_now;

    /* With no soft_delete to wait under, a late cleanup gives way to a namesake. */
    for (fate *other = u->fates + 1; type == FL_ADDED && other < f; other++)
        if (other->name == f->name && !other->had_key && !u->period)
            other->may_be_lost = true;
}

static void note_tombstone(undoing *u, fl_event_type type, const fl_json *secret)
{
    fl_auto_json *header = must(fl_tombstone_header(secret, &(fl_error){0}));
    const unsigned uid = life_of(fl_json_get(header, "object"));
    fate *f = &u->fates[uid];

    if (u->world->writer && type == FL_DELETED && !f->was_cleaned && !f->may_be_lost)
        judge_fail(u->world, "the tombstone of %u has gone with no cleanup", uid);
    f->is_saved_again =
        f->is_saved_again || (type == FL_ADDED && f->was_cleaned && f->had_tombstone &&
                              !f->had_key && u->world->engine_count > 1);
    f->has_tombstone = type != FL_DELETED;
    f->had_tombstone = true;
}

void undo_judge_write(void *context, fl_event_type type, const fl_json *old, const fl_json *object)
{
    undoing *u = context;
    const char *kind = fl_json_get_string(object, "kind");

    (void)old;
    u->world->writes++;
    if (fl_text_equal(kind, u->kind->kind))
        note_object(u, type, object);
    else if (fl_text_equal(kind, "Secret"))
        note_tombstone(u, type, object);
}

void undo_judge_attempt(undoing *u, const fl_json *object, const char *id)
{
    const world *w = u->world;
    const unsigned uid = life_of(object);
    fate *f = &u->fates[uid];

    if (strtoul(id, NULL, 10) != f->id)
        judge_fail(w, "%u is cleaned up under the id %s", uid, id);
    if (u->fates[f->id].owner != uid)
        judge_fail(w, "%u is cleaned up, and %u owns its id", uid, u->fates[f->id].owner);
    if (f->successor)
        judge_fail(w, "%u is cleaned up, and was restored as %u", uid, f->successor);
    if (f->deleted_at == 0 || w->clock.virtual_now < f->deleted_at + u->period - 1)
        judge_fail(w, "%u is cleaned up before its time", uid);
    if (!f->had_key && !f->had_tombstone && !u->has_faults)
        judge_fail(w, "the late cleanup of %u would not survive a crash", uid);
    if (f->is_retained)
        judge_fail(w, "%u is cleaned up, and is retained", uid);
    if (!fl_json_get(object, "data") && !u->is_metadata_only)
        judge_fail(w, "%u is cleaned up from a part of it", uid);
    for (const fate *other = f + 1; other <= u->fates + u->born; other++)
        if (other->name == f->name && other->exists &&
            other->born_at < w->clock.virtual_now - BLIND_SECONDS)
            judge_fail(w, "%u is cleaned up beside a namesake", uid);
    f->was_tried = true;
}

const char *undo_judge_unsettled(const undoing *u)
{
    static char why[64];

    for (unsigned uid = 1; uid <= u->born; uid++) {
        const fate *f = &u->fates[uid];
        const bool is_owed = u->fates[f->id].owner == uid && !f->is_retained && !f->may_be_lost;
        const char *state = f->exists                    ? "still exists"
                            : f->has_tombstone           ? "still has a tombstone"
                            : is_owed && !f->was_cleaned ? "is neither cleaned up nor restored"
                                                         : NULL;

        if (state) {
            snprintf(why, sizeof why, "%u %s", uid, state);
            return why;
        }
    }
    return NULL;
}

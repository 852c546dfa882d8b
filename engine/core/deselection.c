#include "core/deselection.h"

#include <math.h>
#include <string.h>

#include "base/map.h"
#include "object/meta.h"

enum { CLOCK_SLACK_MS = 2000 }; /* between the engine's idea of the server's time and a command's */

static uint64_t mix(uint64_t hash, const char *text)
{
    return fl_hash_bytes(hash, text, strlen(text) + 1);
}

/* A stored format. What was judged for a release must not be cleaned up, so the option counts. */
int64_t fl_selection_hash(const fl_finalizer *finalizer)
{
    fl_runner *runner = finalizer->runner;
    uint64_t hash = fl_hash(finalizer->on_deselect == FL_DESELECT_RELEASE ? "release" : "finalize");

    hash = mix(hash, fl_selector_text(finalizer->selector));
    fl_json_each (name, finalizer->namespaces)
        hash = mix(hash, fl_json_string(name));
    if (runner->when)
        hash ^= runner->version(runner);
    return (int64_t)((hash ^ hash >> 48) & FL_SELECTION_MASK) | 1;
}

fl_selection fl_deselection_of(const fl_finalizer *finalizer, const fl_json *object)
{
    if (!finalizer->on_deselect || !fl_finalizer_holds(finalizer, object))
        return (fl_selection){0};
    const fl_selection record = fl_selection_read(object, finalizer->names);
    const bool waits = record.state == FL_SELECTION_DESELECTED && !fl_meta_is_deleting(object) &&
                       record.hash == fl_selection_hash(finalizer);

    return waits || record.state == FL_SELECTION_BEGUN ? record : (fl_selection){0};
}

/* An object gets a later hold, or an attempt, only after a resume that has counted. */
int64_t fl_awaits_resume(const fl_finalizer *finalizer, const fl_json *object)
{
    const fl_selection record = fl_deselection_of(finalizer, object);

    return record.state == FL_SELECTION_DESELECTED &&
                   !fl_held_is_past_pause(object, finalizer->names)
               ? record.resume_after_ms
               : 0;
}

bool fl_selection_is_spent(const fl_finalizer *finalizer, fl_keys keys, const fl_json *object)
{
    if (!finalizer->on_deselect || fl_meta_is_deleting(object) ||
        fl_selection_read(object, finalizer->names).state != FL_SELECTION_RELEASED)
        return false;
    fl_json_each (name, fl_meta_get(object, FL_META_finalizers)) {
        const fl_finalizer *other = keys.find(keys.context, fl_json_string(name));

        if (other && other != finalizer && !other->is_derived)
            return true;
    }
    return false;
}

bool fl_is_let_go(const fl_finalizer *finalizer, const fl_json *object)
{
    if (finalizer->on_deselect != FL_DESELECT_RELEASE)
        return false;
    const fl_selection record = fl_selection_read(object, finalizer->names);
    const bool was_seen_out = record.state == FL_SELECTION_DESELECTED;

    if (!fl_meta_is_deleting(object))
        return was_seen_out && record.hash == fl_selection_hash(finalizer);
    if (record.hash != fl_selection_hash(finalizer) || record.resume_after_ms ||
        fl_has_begun(object, finalizer->names) || fl_held_is_past_pause(object, finalizer->names))
        return false;
    return (was_seen_out && finalizer->runner->when) ||
           ((was_seen_out || record.state == FL_SELECTION_SELECTED) && finalizer->selector &&
            !fl_selector_matches(finalizer->selector, fl_meta_get(object, FL_META_labels)));
}

bool fl_cleanup_is_due(const fl_finalizer *finalizer, const fl_json *object)
{
    return fl_finalizer_is_due(finalizer, object) || fl_deselection_of(finalizer, object).round;
}

/* A key that no longer has the option still clears away what it wrote before. */
bool fl_selection_matters(const fl_finalizer *finalizer, const fl_json *object)
{
    return (finalizer->on_deselect || fl_selection_is_on(object)) && !fl_meta_is_deleting(object) &&
           fl_finalizer_holds(finalizer, object);
}

/* No object changes its namespace, so one that is outside the key's has not left by itself. */
static bool has_left_by_itself(const fl_finalizer *finalizer, const fl_json *object,
                               fl_selection last, const fl_selection_facts *facts)
{
    return last.state == FL_SELECTION_SELECTED && last.hash == fl_selection_hash(finalizer) &&
           fl_finalizer_reaches(finalizer, object, facts->own_namespace);
}

bool fl_decide_selection(const fl_finalizer *finalizer, const fl_json *object,
                         const fl_selection_facts *facts, fl_selection *next)
{
    fl_selection last = fl_selection_read(object, finalizer->names);
    const int64_t now_ms = llround(facts->now * 1000);

    *next = (fl_selection){0};
    if (last.state == FL_SELECTION_LATER)
        return false;
    if (!finalizer->on_deselect)
        return last.state != FL_SELECTION_NONE;
    if (last.state == FL_SELECTION_BEGUN && fl_finalizer_holds(finalizer, object))
        return false;
    next->hash = fl_selection_hash(finalizer);
    next->state = facts->is_selected ? FL_SELECTION_SELECTED : FL_SELECTION_DESELECTED;
    if (facts->has_come_back && !facts->is_selected && last.state == FL_SELECTION_DESELECTED)
        last.state = FL_SELECTION_SELECTED;
    if (next->state == last.state && next->hash == last.hash)
        return false;
    if (facts->is_selected)
        return true;

    next->round =
        (int64_t)(fl_hash(fl_meta_string(object, FL_META_resource_version)) & FL_SELECTION_MASK) |
        1;
    next->at_ms = last.state == FL_SELECTION_DESELECTED ? last.at_ms : now_ms;
    if (!has_left_by_itself(finalizer, object, last, facts))
        next->resume_after_ms = facts->pause.resumed_at > now_ms - CLOCK_SLACK_MS
                                    ? facts->pause.resumed_at
                                    : now_ms - CLOCK_SLACK_MS;
    return true;
}

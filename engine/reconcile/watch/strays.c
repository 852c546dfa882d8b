#include "reconcile/watch/strays.h"

#include <stdlib.h>
#include <string.h>

#include "object/meta.h"
#include "reconcile/report/report.h"

enum { MOST_UIDS = 200000 };

typedef struct remembered {
    fl_map_node node;
    char uid[];
} remembered;

static fl_map_node *find(const fl_slot *slot, const fl_json *object)
{
    return slot->selected.count ? fl_map_find(&slot->selected, fl_meta_string(object, FL_META_uid))
                                : NULL;
}

static void forget(fl_map_node *node, void *slot)
{
    fl_map_remove(&((fl_slot *)slot)->selected, node);
    free(FL_OWNER(node, remembered, node));
}

/* Objects that went while no watch was open are never forgotten, so a full table starts afresh. */
static void remember(fl_slot *slot, const char *uid)
{
    remembered *r = malloc(sizeof *r + strlen(uid) + 1);

    if (slot->selected.count >= MOST_UIDS)
        fl_strays_free(slot);
    if (r)
        r->node.key = memcpy(r->uid, uid, strlen(uid) + 1);
    if (r && !fl_map_insert(&slot->selected, &r->node))
        free(r);
}

bool fl_strays_mind(const fl_slot *slot, const fl_json *object)
{
    return find(slot, object);
}

void fl_strays_observe(const fl_source *source, fl_slot *slot, const fl_json *object, bool deleted)
{
    const fl_finalizer *finalizer = slot->finalizer;
    const fl_reconciler_options *options = &source->reconciler->options;

    if (finalizer->on_deselect != FL_DESELECT_FINALIZE || options->duty != FL_WATCHES) {
        fl_strays_free(slot);
        return;
    }
    fl_map_node *known = find(slot, object);
    const fl_selection_state state = fl_selection_read(object, finalizer->names).state;
    const bool lives = !deleted && !fl_meta_is_deleting(object);
    const bool has_key = fl_finalizer_holds(finalizer, object);
    bool is_selected;

    if (lives && has_key && state != FL_SELECTION_DESELECTED && state != FL_SELECTION_BEGUN) {
        if (!known)
            remember(slot, fl_meta_string(object, FL_META_uid));
        return;
    }
    if (!known)
        return;
    forget(known, slot);
    if (lives && !has_key && state != FL_SELECTION_RELEASED &&
        (!finalizer->runner->when || source->whole) &&
        fl_finalizer_selects(finalizer, object, options->own_namespace, &is_selected,
                             &(fl_error){0}) &&
        !is_selected)
        fl_report_unheld(
            slot, object,
            "one write has taken the key off and deselected it, so no cleanup has run");
}

void fl_strays_free(fl_slot *slot)
{
    if (slot->selected.count)
        fl_map_each(&slot->selected, forget, slot);
    fl_map_free(&slot->selected);
}

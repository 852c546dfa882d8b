/* The writes of undo/restore.lua in their order. Time passes between any two. */
#include <stdio.h>
#include <stdlib.h>

#include "undo.h"

enum { MARK, LET_GO, CREATE, ADOPT, REMOVE };

fl_json *restorer_read(undoing *u, unsigned uid)
{
    char name[FL_RECORD_NAME_SIZE], text[16];

    snprintf(text, sizeof text, "%u", uid);
    fl_tombstone_name(name, KEY[0], text);
    return undo_ask(u, FL_GET, u->world->secret_kind, name, NULL);
}

bool restorer_has_marked(const fl_json *tombstone)
{
    fl_auto_json *names = json_of("[\"%s\"]", KEY[0]);
    fl_auto_json *header = must(fl_tombstone_header(tombstone, &(fl_error){0}));
    fl_auto_json *view = must(fl_tombstone_view(tombstone, header, false, &(fl_error){0}));

    return fl_annotation_find(view, FL_RESTORING_PREFIX, names);
}

void restorer_kill(undoing *u)
{
    fl_timer_stop(&u->world->clock, &u->restorer);
    fl_json_free(u->chosen);
    u->chosen = NULL;
}

/* Sets the mark, if `stored` has not changed since it was read. */
static bool mark(undoing *u, const fl_kind *kind, const fl_json *stored, const fl_json *object)
{
    fl_auto_json *record =
        must(fl_mark_new(object, (int64_t)(fl_clock_wall(&u->world->clock) * 1000), "", ""));
    fl_json *patch = json_of("{\"metadata\":{\"resourceVersion\":\"%s\",\"annotations\":{}}}",
                             fl_meta_string(stored, FL_META_resource_version));
    char name[FL_ANNOTATION_NAME_SIZE];
    char *text = must(fl_json_print(record));

    snprintf(name, sizeof name, FL_RESTORING_PREFIX "%s", KEY[0]);
    fl_json_set_string(fl_meta_get(patch, FL_META_annotations), name, text);
    free(text);
    fl_auto_json *reply = undo_ask(u, FL_PATCH, kind, fl_meta_string(stored, FL_META_name), patch);
    return reply;
}

static void adopt(undoing *u, const fate *f)
{
    char id[16], name[FL_RECORD_NAME_SIZE];
    fl_auto_json *heir = json_of("{\"apiVersion\":\"v1\",\"kind\":\"ConfigMap\",\"metadata\":{"
                                 "\"namespace\":\"default\",\"name\":\"%s\",\"uid\":\"%u\"}}",
                                 NAME[f->name], f->successor);
    const fl_kind *kind = u->world->lease_kind;

    snprintf(id, sizeof id, "%u", f->id);
    fl_adoption_name(name, id);
    fl_auto_json *known = undo_ask(u, FL_GET, kind, name, NULL);
    fl_json_free(must(undo_ask(u, known ? FL_PATCH : FL_CREATE, kind, name,
                               must(fl_adoption_new(id, heir, HOME, f->successor, "")))));
    u->fates[f->id].owner = f->successor;
}

/* False if the run ends here. */
static bool write_next(undoing *u, const fl_json *object)
{
    const unsigned uid = life_of(object);
    fate *f = &u->fates[uid];
    const bool is_replaced = u->fates[f->id].owner != uid;
    fl_auto_json *held = f->exists ? undo_ask(u, FL_GET, u->kind, NAME[f->name], NULL) : NULL;

    world_trace(u->world, "restore: write %u for %u", u->next_write, uid);
    switch (u->next_write++) {
    case MARK:
        return restorer_has_marked(u->chosen) ||
               (!fl_json_get(fl_meta_get(u->chosen, FL_META_annotations), FL_BEGUN_ANNOTATION) &&
                mark(u, u->world->secret_kind, u->chosen, object));
    case LET_GO:
        if (held && mark(u, u->kind, held, held))
            undo_strip(u, uid);
        return true;
    case CREATE:
        if (is_replaced ||
            (u->fates[f->successor].exists && u->fates[f->successor].deleted_at == 0))
            return true;
        if (f->was_tried && !f->is_saved_again)
            judge_fail(u->world, "%u is restored, and its cleanup has begun", uid);
        const unsigned made = undo_create(u, f->name, f->id);
        f->successor = made ? made : f->successor;
        return made;
    case ADOPT:
        if (!is_replaced)
            adopt(u, f);
        return true;
    default:
        fl_json_free(undo_ask(u, FL_DELETE, u->world->secret_kind,
                              fl_meta_string(u->chosen, FL_META_name), NULL));
        return false;
    }
}

static void go_on(fl_timer *timer)
{
    undoing *u = FL_OWNER(timer, undoing, restorer);
    world *w = u->world;
    fl_auto_json *header = must(fl_tombstone_header(u->chosen, &(fl_error){0}));

    if (write_next(u, fl_json_get(header, "object")) && !world_chance(w, w->failure_rate / 2))
        fl_timer_start(&w->clock, timer, world_seconds(w, 4 * w->latency), go_on);
    else
        restorer_kill(u);
}

void restorer_start(undoing *u, unsigned uid)
{
    world *w = u->world;

    if (u->chosen || !(u->chosen = restorer_read(u, uid)))
        return;
    u->next_write = MARK;
    fl_timer_start(&w->clock, &u->restorer, world_seconds(w, 4 * w->latency), go_on);
}

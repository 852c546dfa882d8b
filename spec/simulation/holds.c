#include <stdlib.h>
#include <string.h>

#include "core/records.h"
#include "object/names.h"
#include "simulation.h"

void holds_choose(world *w)
{
    if (!(w->has_holds = world_chance(w, 30)))
        return;
    w->has_delay = world_chance(w, 30);
    w->has_approval = world_chance(w, 20);
    w->has_brake = world_chance(w, 50);
    w->has_rate = world_chance(w, 30);
}

void holds_configure(const world *w, fl_json *options)
{
    if (w->has_delay)
        fl_json_set(options, "delay", fl_json_new_int(DELAY_SECONDS));
    if (w->has_approval)
        fl_json_set(options, "approval", fl_json_new_bool(true));
    if (w->has_brake)
        fl_json_set(options, "brake", json_of("{\"max\":%d,\"per\":%d}", BRAKE, BRAKE_SECONDS));
    if (w->has_rate)
        fl_json_set(options, "rate", json_of("{\"max\":%d,\"per\":%d}", RATE, RATE_SECONDS));
}

/* What the commands do */

static fl_json *annotating(const char *object, const char *name, char *text)
{
    fl_json *body = json_of("{\"metadata\":{\"name\":\"%s\",\"annotations\":{}}}", object);

    fl_json_set_string(fl_meta_get(body, FL_META_annotations), name, must(text));
    free(text);
    return body;
}

typedef struct record {
    bool is_on;
    int64_t at;
} record;

/* The latest in a Lease, of the first key under either of its names. */
static record record_in(const fl_json *lease)
{
    const char *const names[] = {KEY[0], NEW_NAME[0]};
    char name[FL_PAUSE_NAME_SIZE];
    record latest = {0};

    for (size_t i = 0; i < FL_COUNT(names); i++) {
        fl_pause_annotation(name, FL_PAUSE_PREFIX, names[i]);
        const char *text = fl_json_get_string(fl_meta_get(lease, FL_META_annotations), name);
        fl_json *stored = *text ? json_of("%s", text) : NULL;
        const record found = {fl_json_is_true(fl_json_get(stored, "paused")),
                              fl_json_get_int(stored, "atMs")};

        if (found.at > latest.at && (i == 0 || found.is_on))
            latest = found;
        fl_json_free(stored);
    }
    return latest;
}

static record read_record(world *w)
{
    fl_json *lease = world_ask(w, FL_GET, w->lease_kind, FL_PAUSES_LEASE, NULL);
    const record found = record_in(lease);

    fl_json_free(lease);
    return found;
}

static int64_t time_after(world *w)
{
    const int64_t now = (int64_t)(fl_clock_wall(&w->clock) * 1000), last = read_record(w).at;

    return now > last ? now : last + 1;
}

void holds_annotate_lease(world *w, const char *name, fl_json *stored)
{
    fl_json *body = annotating(FL_PAUSES_LEASE, name, fl_json_print(stored));

    fl_meta_set_gvk(body, "coordination.k8s.io", "v1", "Lease", &(fl_error){0});
    fl_json *reply = world_ask(w, FL_PATCH, w->lease_kind, FL_PAUSES_LEASE, fl_json_copy(body));
    fl_json_free(reply ? reply
                       : must(world_ask(w, FL_CREATE, w->lease_kind, NULL, fl_json_copy(body))));
    fl_json_free(body);
    fl_json_free(stored);
}

static void set_pause(world *w, bool is_on)
{
    const int64_t at = time_after(w);
    fl_json *stored =
        json_of("{\"v\":1,\"paused\":%s,\"atMs\":%lld,\"resumedAtMs\":%lld,\"asked\":\"%lld\"}",
                is_on ? "true" : "false", (long long)at, (long long)w->resumed_at, (long long)at);
    char name[FL_PAUSE_NAME_SIZE];

    world_trace(w, "the key is %s at %lld", is_on ? "paused" : "resumed", (long long)at);
    fl_pause_annotation(name, FL_PAUSE_PREFIX, KEY[0]);
    holds_annotate_lease(w, name, stored);
    if (!is_on && at > w->resumed_at)
        w->resumed_at = at;
}

static void approve(world *w, const fl_json *object)
{
    const char *name = fl_meta_string(object, FL_META_name);
    const int64_t at = time_after(w);
    life *l = &w->lives[life_of(object)];

    if (!fl_meta_is_deleting(object))
        return;
    l->approved_at = at > l->approved_at ? at : l->approved_at;
    fl_json *mark = fl_mark_new(object, at, "", "");
    fl_json_free(
        world_ask(w, FL_PATCH, w->kind, name,
                  annotating(name, FL_APPROVED_PREFIX "example.com/a", fl_json_print(mark))));
    fl_json_free(mark);
}

void holds_act(world *w)
{
    const unsigned choice = world_pick(w, 100);
    fl_json *object = users_read_any(w);

    if (choice < 60)
        set_pause(w, choice < 35);
    else if (choice < 70)
        fl_json_free(world_ask(w, FL_DELETE, w->lease_kind, FL_PAUSES_LEASE, NULL));
    else if (object)
        approve(w, object);
    fl_json_free(object);
}

void holds_lift(world *w)
{
    fl_json *list = w->has_approval ? world_ask(w, FL_LIST, w->kind, NULL, NULL) : NULL;
    fl_json *names = json_of("[\"%s\"]", KEY[0]);

    if (w->has_holds && read_record(w).is_on)
        set_pause(w, false);
    fl_json_each (object, fl_json_get(list, "items")) {
        fl_json *mark = fl_mark_read(object, FL_APPROVED_PREFIX, names);

        if (!mark)
            approve(w, object);
        fl_json_free(mark);
    }
    fl_json_free(names);
    fl_json_free(list);
}

/* The judge */

static void show_record(sight *s, const fl_json *lease, const char *key)
{
    char name[FL_PAUSE_NAME_SIZE];

    fl_pause_annotation(name, FL_PAUSE_PREFIX, key);
    const char *text = fl_json_get_string(fl_meta_get(lease, FL_META_annotations), name);
    fl_json *stored = *text ? json_of("%s", text) : NULL;
    const bool is_on = fl_json_is_true(fl_json_get(stored, "paused"));
    int64_t *latest = is_on ? &s->paused_at : &s->resumed_at;

    if (fl_json_get_int(stored, "atMs") > *latest && (key == KEY[0] || !is_on))
        *latest = fl_json_get_int(stored, "atMs");
    fl_json_free(stored);
}

/* Once the Lease has been deleted, a resume may be left only in the copy for the key's alias. */
static void show_lease(sight *s, const fl_json *lease)
{
    show_record(s, lease, KEY[0]);
    show_record(s, lease, ALIAS[0]);
}

void holds_show(engine *e, const fl_request *request, const fl_json *shown)
{
    const bool is_full_list = request->verb == FL_LIST && !request->resource_version;
    const bool is_about_pauses =
        request->kind == e->world->lease_kind && !request->label_selector &&
        (!request->field_selector || strstr(request->field_selector, FL_PAUSES_LEASE));

    if (request->kind == e->world->kind && is_full_list &&
        !*fl_meta_string(shown, FL_META_continue))
        e->sight.has_listed = true;
    if (!is_about_pauses || (request->verb == FL_LIST && !is_full_list))
        return;
    e->sight.has_read = e->sight.has_read || is_full_list;
    show_lease(&e->sight, is_full_list ? fl_json_first(fl_json_get(shown, "items")) : shown);
}

/* Invariant 12 */
void judge_pause(const engine *e, unsigned uid, const char *what)
{
    const sight *s = &e->sight;

    if (e->world->has_holds && !s->has_read)
        judge_fail(e->world, "%s starts on %u before the pauses are read", what, uid);
    if (s->paused_at > s->resumed_at && e->world->lives[uid].approved_at <= s->paused_at)
        judge_fail(e->world, "%s starts on %u under a pause that the engine has seen", what, uid);
}

static bool counts_for_brake(const engine *e, unsigned uid)
{
    const life *l = &e->world->lives[uid];

    return e->sight.has_attempted[uid] && !l->approved_at &&
           l->deleted_at * 1000 > e->world->resumed_at;
}

/* Of the objects that were deleted within the brake's time, one process attempts no more than its
 * limit. It cannot count what a watch has dropped, and a rename or a host's call starts it afresh.
 */
static void judge_brake(const engine *e)
{
    const world *w = e->world;

    for (unsigned first = 0;
         first < w->born && !w->has_hole && !w->has_renamed && !e->sight.was_called; first++) {
        unsigned count = 0;

        for (unsigned uid = 0; uid < w->born && counts_for_brake(e, first); uid++) {
            const int64_t after = w->lives[uid].deleted_at - w->lives[first].deleted_at;

            count += counts_for_brake(e, uid) && after >= 0 && after < BRAKE_SECONDS;
        }
        if (count > BRAKE)
            judge_fail(w, "%u objects have had an attempt, and the brake allows %d", count, BRAKE);
    }
}

static void judge_rate(engine *e)
{
    sight *s = &e->sight;
    double *oldest = &s->starts[s->start_count % RATE];

    if (s->start_count++ >= RATE && e->clock.virtual_now - *oldest < RATE_SECONDS - 1e-6 &&
        !e->world->has_renamed)
        judge_fail(e->world, "an attempt starts beyond the rate");
    *oldest = e->clock.virtual_now;
}

void judge_holds_on_attempt(engine *e, unsigned uid, fl_origin origin)
{
    const world *w = e->world;
    const life *l = &w->lives[uid];

    judge_pause(e, uid, "an attempt");
    if (w->has_rate)
        judge_rate(e);
    if (origin == FL_SWEPT)
        return; /* its list is the approval */
    if (w->has_approval && !l->approved_at)
        judge_fail(w, "an attempt starts on %u with no approval", uid);
    if (w->has_delay && !l->approved_at &&
        fl_clock_wall(&e->clock) < (double)l->deleted_at + DELAY_SECONDS)
        judge_fail(w, "an attempt starts on %u before its delay has passed", uid);
    if (w->has_brake && origin == FL_STORED && !e->sight.has_listed)
        judge_fail(w, "an attempt starts on %u before the brake has a full list", uid);
    e->sight.has_attempted[uid] = true;
    if (w->has_brake)
        judge_brake(e);
}

#include <string.h>

#include "simulation.h"

#define PROTECTED "protected.example.com/a"

static const char *const SECRET[SECRETS] = {"s0", "s1"};

/* Users change that label, and with it the reference. */
const char *secret_of(const fl_json *user)
{
    return SECRET[fl_json_get(fl_meta_get(user, FL_META_labels), LABEL[1]) != NULL];
}

/* Takes the body over. */
static fl_json *ask(const world *w, fl_verb verb, const char *name, fl_json *body)
{
    const fl_request request = {
        .verb = verb, .kind = w->secret_kind, .namespace = "default", .name = name, .body = body};
    fl_json *reply = fl_memory_execute(w->memory, &request, &(fl_error){0});

    fl_json_free(body);
    return reply;
}

void secrets_act(world *w)
{
    const char *name = SECRET[world_pick(w, SECRETS)];
    const unsigned choice = world_pick(w, 10);

    if (choice < 5)
        fl_json_free(ask(w, FL_CREATE, NULL, json_of("{\"metadata\":{\"name\":\"%s\"}}", name)));
    else if (choice < 9)
        fl_json_free(ask(w, FL_DELETE, name, NULL));
    else
        fl_json_free(ask(w, FL_PATCH, name, json_of("{\"metadata\":{\"finalizers\":null}}")));
}

void judge_user_write(world *w, fl_event_type type, const fl_json *object)
{
    life *l = &w->lives[life_of(object)];
    const int needs = type != FL_DELETED && fl_meta_has_finalizer(object, KEY[0])
                          ? secret_of(object) == SECRET[1]
                          : -1;

    if (needs != l->needs || type == FL_ADDED)
        l->needs_since = w->memory->version;
    l->needs = needs;
}

/* The user that has needed it without a break since before that version, or -1. */
static int user_of(const world *w, int secret, int64_t version)
{
    for (unsigned uid = 0; uid < w->born; uid++)
        if (w->lives[uid].needs == secret && w->lives[uid].needs_since < version)
            return (int)uid;
    return -1;
}

/* A protected object never goes before its user. */
void judge_secret_write(world *w, const fl_json *old, const fl_json *object)
{
    const int secret = strcmp(fl_meta_string(object, FL_META_name), SECRET[1]) == 0;
    const int user = user_of(w, secret, w->secret_deleted_at[secret]);

    world_trace(w, "store: Secret %s, by %s: deleted %d, key %d", SECRET[secret],
                w->writer ? "engine" : "user", fl_meta_is_deleting(object),
                fl_meta_has_finalizer(object, PROTECTED));
    w->writes += w->writer != NULL;
    if (w->writer && fl_meta_has_finalizer(old, PROTECTED) &&
        !fl_meta_has_finalizer(object, PROTECTED) && (user >= 0 || !fl_meta_is_deleting(old)))
        judge_fail(w, "the Secret %s is let go, and it lives or %d needs it", SECRET[secret], user);
    if (!fl_meta_is_deleting(old))
        w->secret_deleted_at[secret] = fl_meta_is_deleting(object) ? w->memory->version : 0;
}

const char *judge_secrets_unsettled(const world *w)
{
    for (int secret = 0; w->protects && secret < SECRETS; secret++) {
        fl_json *object = ask(w, FL_GET, SECRET[secret], NULL);
        const bool exists = object, is_deleting = fl_meta_is_deleting(object),
                   has_key = fl_meta_has_finalizer(object, PROTECTED);
        bool is_needed = user_of(w, secret, INT64_MAX) >= 0, may_be_needed = is_needed;

        fl_json_free(object);
        for (unsigned uid = 0; uid < w->born; uid++)
            may_be_needed = may_be_needed || (w->lives[uid].exists && w->lives[uid].has_alias[0]);
        if (is_deleting && !may_be_needed)
            return "a Secret that nobody needs is stuck";
        if (exists && !is_deleting && is_needed && !has_key)
            return "a Secret that is needed lacks its key";
    }
    return NULL;
}

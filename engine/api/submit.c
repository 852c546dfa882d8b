/* The objects that a host hands over: finlua_engine_submit, and the calls that wait for one. */
#include <stdlib.h>
#include <time.h>

#include "api/host.h"
#include "base/text.h"
#include "daemon/serve.h"
#include "daemon/settings.h"
#include "object/meta.h"
#include "reconcile/task/call.h"
#include "store/memory.h"

/* The built-in kinds and a guess at one more, which the submissions of that kind share. */
typedef struct guess {
    fl_link link;
    size_t references;
    fl_store *kinds;
    const fl_kind *kind;
    bool has_namespace;
} guess;

typedef struct submission {
    /* Under the inbox's lock */
    fl_link link, in_news;
    uint64_t ticket;
    const char *stop_reason; /* once it is cancelled */

    /* The engine's thread alone */
    finlua_engine *engine;
    fl_host_call call;
    fl_pass pass;
    guess *guess;
    char *key;
    finlua_done_fn done;
    void *context;
} submission;

static void release_guess(guess *g)
{
    if (!g || --g->references)
        return;
    fl_list_remove(&g->link);
    if (g->kinds)
        g->kinds->free(g->kinds);
    free(g);
}

static guess *guess_kind(finlua_engine *engine, const fl_json *object, fl_error *err)
{
    const bool has_namespace = *fl_meta_string(object, FL_META_namespace);

    fl_list_each_of (guess, link, g, &engine->guesses) {
        if (g->has_namespace == has_namespace &&
            fl_text_equal(g->kind->kind, fl_meta_string(object, FL_META_kind)) &&
            fl_text_equal(g->kind->api_version, fl_meta_string(object, FL_META_api_version))) {
            g->references++;
            return g;
        }
    }
    guess *g = malloc(sizeof *g);
    if (!g)
        return fl_error_no_memory(err);
    *g = (guess){.references = 1,
                 .kinds = fl_memory_new(&engine->runtime.clock),
                 .has_namespace = has_namespace};
    if (!(g->kinds || fl_no_memory(err)) || !(g->kind = fl_memory_guess(g->kinds, object, err))) {
        release_guess(g);
        return NULL;
    }
    fl_list_append(&engine->guesses, &g->link);
    return g;
}

static void discard(submission *s)
{
    release_guess(s->guess);
    fl_pass_free(&s->pass);
    free(s->key);
    free(s);
}

static void conclude(submission *s, finlua_result *result, const fl_error *err)
{
    pthread_mutex_lock(&s->engine->inbox.lock);
    fl_list_remove(&s->link);
    fl_list_remove(&s->in_news);
    pthread_mutex_unlock(&s->engine->inbox.lock);
    s->done(s->context, result, err);
    discard(s);
}

static void on_done(fl_host_call *call)
{
    submission *s = FL_OWNER(call, submission, call);
    finlua_result *result = NULL;
    fl_error err;
    const bool ok = fl_result_conclude(&s->pass, &result, &err);

    if (result && call->was_stopped)
        err.status = FINLUA_ERR_STOPPED;
    conclude(s, result, ok ? NULL : &err);
}

static bool names_kind(fl_host_call *call, const char *resource)
{
    return fl_memory_names(FL_OWNER(call, submission, call)->guess->kinds, resource, call->kind);
}

static bool choose_keys(submission *s, fl_error *err)
{
    const fl_script_set *scripts = &s->engine->scripts;
    const fl_keys keys = fl_script_set_keys(scripts);
    const fl_finalizer *only = s->key ? keys.find(keys.context, s->key) : NULL;

    if (!fl_script_set_check(scripts, err)) {
        err->status = FINLUA_ERR_INPUT; /* there is no result */
        return false;
    }
    if (s->key && !only)
        return fl_bad_input(err, "no script here has the key \"%s\"", s->key);
    s->pass.keys = only ? fl_json_new_object() : fl_script_set_list(scripts);
    return (s->pass.keys && (!only || fl_json_add(s->pass.keys, only->key, fl_json_new_null()))) ||
           fl_no_memory(err);
}

/* False if it has ended instead. */
static bool begin(submission *s)
{
    finlua_engine *engine = s->engine;
    fl_reconciler *reconciler = NULL;
    fl_error err;

    if (choose_keys(s, &err) && fl_engine_open_audit(engine, &err) &&
        (reconciler = fl_engine_reconciler(engine, &err)) &&
        (s->guess = guess_kind(engine, s->pass.object, &err))) {
        s->call.kind = s->guess->kind;
        s->call.is_served = engine->service.is_running;
        fl_host_call_start(reconciler, &s->call);
        return true;
    }
    conclude(s, NULL, &err);
    return false;
}

/* Starts the new ones, and ends those that are cancelled. */
static void heed(finlua_engine *engine)
{
    fl_inbox *inbox = &engine->inbox;
    fl_link batch;

    if (!atomic_exchange(&inbox->has_news, false))
        return;

    /* What a callback submits meanwhile waits for the next turn. */
    fl_list_init(&batch);
    pthread_mutex_lock(&inbox->lock);
    fl_list_drain (at, &inbox->news)
        fl_list_append(&batch, at);
    fl_list_drain_of (submission, in_news, s, &batch) {
        const char *stop_reason = s->stop_reason;

        pthread_mutex_unlock(&inbox->lock);
        if ((s->call.reconciler || begin(s)) && stop_reason)
            fl_host_call_stop(&s->call, stop_reason);
        pthread_mutex_lock(&inbox->lock);
    }
    pthread_mutex_unlock(&inbox->lock);
}

/* These two need the lock. */

static submission *find(const fl_inbox *inbox, uint64_t ticket)
{
    fl_list_each_of (submission, link, each, &inbox->all)
        if (each->ticket == ticket)
            return each;
    return NULL;
}

static void make_news(fl_inbox *inbox, submission *s)
{
    if (!s->in_news.next)
        fl_list_append(&inbox->news, &s->in_news);
    inbox->has_news = true;
}

/* Without `is_paced`, a key makes its attempt although its backoff is not over. */
static bool submit(finlua_engine *engine, const finlua_submission *given, bool is_paced,
                   uint64_t *ticket, fl_error *err)
{
    fl_inbox *inbox = &engine->inbox;
    submission *s = malloc(sizeof *s);

    if (!s)
        return fl_no_memory(err);
    *s = (submission){.engine = engine,
                      .call = {.pass = &s->pass,
                               .is_paced = is_paced,
                               .keying = given->keying,
                               .names_kind = names_kind,
                               .done = on_done},
                      .done = given->done,
                      .context = given->context};
    fl_pass_begin(&s->pass, &(fl_registry){0}, fl_object_parse(given->json, given->length, err));
    bool ok = s->pass.object && (fl_text_replace(&s->key, given->key) || fl_no_memory(err));

    pthread_mutex_lock(&inbox->lock);
    if ((ok = ok && (!inbox->is_closed ||
                     fl_fail(err, FINLUA_ERR_STOPPED, "the engine is being freed")))) {
        *ticket = s->ticket = ++inbox->last_ticket;
        fl_list_append(&inbox->all, &s->link);
        make_news(inbox, s);
        fl_loop_wake(engine->runtime.loop);
    }
    pthread_mutex_unlock(&inbox->lock);
    if (!ok)
        discard(s);
    return ok;
}

finlua_status finlua_engine_submit(finlua_engine *engine, const finlua_submission *given,
                                   uint64_t *ticket, finlua_error *error)
{
    finlua_submission own;
    fl_error err;

    if (!fl_api_read(finlua_submission, &own, given, &err))
        return fl_api_result(false, &err, error);
    if (!engine || !own.json || !own.done)
        return fl_api_misuse(error, "the engine, the object and the callback are required");
    if (own.keying > FINLUA_KEYS_NOT_STORED || (own.keying && !own.key))
        return fl_api_misuse(error,
                             "keying must be a finlua_keying, and any but the default needs a key");
    return fl_api_result(submit(engine, &own, true, ticket ? ticket : &(uint64_t){0}, &err), &err,
                         error);
}

static void cancel(finlua_engine *engine, uint64_t ticket, const char *reason)
{
    pthread_mutex_lock(&engine->inbox.lock);
    submission *s = find(&engine->inbox, ticket);
    if (s) {
        s->stop_reason = reason;
        make_news(&engine->inbox, s);
    }
    pthread_mutex_unlock(&engine->inbox.lock);
    fl_loop_wake(engine->runtime.loop);
}

void finlua_engine_cancel(finlua_engine *engine, uint64_t ticket)
{
    if (engine)
        cancel(engine, ticket, "the call was cancelled");
}

static bool is_open(finlua_engine *engine, uint64_t ticket)
{
    pthread_mutex_lock(&engine->inbox.lock);
    const bool is_there = find(&engine->inbox, ticket);
    pthread_mutex_unlock(&engine->inbox.lock);
    return is_there;
}

void fl_submissions_open(finlua_engine *engine)
{
    engine->inbox = (fl_inbox){.lock = PTHREAD_MUTEX_INITIALIZER};
    engine->heed_inbox = heed;
    fl_list_init(&engine->guesses);
    fl_list_init(&engine->inbox.all);
    fl_list_init(&engine->inbox.news);
}

void fl_submissions_close(finlua_engine *engine)
{
    pthread_mutex_lock(&engine->inbox.lock);
    engine->inbox.is_closed = true;
    pthread_mutex_unlock(&engine->inbox.lock);
    fl_engine_halt(engine);
    pthread_mutex_destroy(&engine->inbox.lock);
}

/* The calls that block for one object */

#define LOOK_SECONDS 0.25

enum { MOST_LOOKS = 5 }; /* at files that keep changing, before one call */

static void follow_scripts(finlua_engine *engine)
{
    const double now = fl_clock_now(&engine->runtime.clock);

    if (!engine->follows_scripts || engine->service.is_running ||
        now < engine->looked_at + LOOK_SECONDS)
        return;
    engine->looked_at = now;
    if (fl_engine_reread_settings(engine, true))
        engine->reloads = 1;
    double wait = fl_script_set_look(&engine->scripts);
    for (int looks = 1; wait > 0 && looks < MOST_LOOKS; looks++) {
        nanosleep(&(struct timespec){.tv_nsec = (long)(wait * 1e9)}, NULL);
        wait = fl_script_set_look(&engine->scripts);
    }
}

static void await(finlua_engine *engine, uint64_t ticket)
{
    follow_scripts(engine);
    if (!engine->service.is_ending)
        fl_engine_heed_reload(engine);
    for (heed(engine); is_open(engine, ticket); heed(engine)) {
        if (engine->stops) {
            cancel(engine, ticket, "the engine was stopped");
        } else {
            fl_loop_turn(engine->runtime.loop);
            fl_engine_heed_lost_lease(engine);
        }
    }
    if (!engine->service.is_running) {
        engine->stops = 0;
        fl_appender_check(engine->service.audit);
    }
}

finlua_status finlua_engine_await(finlua_engine *engine, uint64_t ticket, finlua_error *error)
{
    FL_ENTER(true);
    await(engine, ticket);
    return FL_LEAVE(true);
}

typedef struct answer {
    finlua_result **result;
    fl_error *err;
} answer;

static void keep(void *context, finlua_result *result, const finlua_error *error)
{
    answer *a = context;

    *a->result = result;
    if (error)
        *a->err = *error;
}

finlua_status finlua_engine_finalize(finlua_engine *engine, const char *json, size_t length,
                                     finlua_result **result, finlua_error *error)
{
    uint64_t ticket;

    if (result)
        *result = NULL;
    FL_ENTER(json && result);
    const finlua_submission given = {
        .json = json, .length = length, .done = keep, .context = &(answer){result, &err}};
    if (!engine->service.is_running)
        engine->stops = 0;
    if (!submit(engine, &given, false, &ticket, &err))
        return FL_LEAVE(false);
    err.status = FINLUA_OK;
    await(engine, ticket);
    return FL_LEAVE(!err.status);
}

/* starve STRIDE: fails every STRIDEth allocation of a load, one object's life and a reload, alone
 * and with those that follow it. Speaks TAP. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/engine.h"
#include "base/text.h"
#include "object/meta.h"
#include "starvation.h"

#define KEY "example.com/dns"

static const char SCRIPT[] =
    "local finlua, http = require 'finlua', require 'finlua.http'\n"
    "finlua.register('" KEY "', { resource = 'services', selector = 'dns in (a, b)',\n"
    "  when = function(obj) return obj.spec.ports[1].port == 80 end,\n"
    "  finalize = function(obj, ctx)\n"
    "    ctx:step('first', function(step) return { step.id } end)\n"
    "    http.delete('http://dns.invalid/%s/' .. obj:get_name(), { json = { 1.5, 'a' } })\n"
    "    obj.status = { phase = 'clean' }\n"
    "    obj:set_annotations { cleaned = 'yes' }\n"
    "    return true\n"
    "  end })\n";

typedef struct trial {
    const char *path;
    finlua_engine *engine;
    server server;
    finlua_error error;
    long refusals;
} trial;

static bool is_traced;

static void check(bool holds, const char *what)
{
    if (holds)
        return;
    printf("not ok 1 - with %ld allocations refused from number %ld: %s\n", the_ration.refused,
           the_ration.first, what);
    fflush(stdout);
    _Exit(1);
}

static void on_log(void *context, const finlua_log_record *record)
{
    (void)context;
    if (is_traced)
        printf("# %ld: %s\n", the_ration.first, record->message);
}

/* Whether a call has to be made again. */
static bool failed(trial *t, finlua_status status)
{
    the_ration.is_on = false;
    check(!status || (strstr(t->error.message, "memory") && ++t->refusals <= the_ration.refused),
          t->error.message);
    return status;
}

#define INSIST(call)                                                                               \
    do                                                                                             \
        the_ration.is_on = true;                                                                   \
    while (failed(t, (call)))

static void save(const trial *t, const char *place)
{
    FILE *file = fopen(t->path, "w");

    check(file && fprintf(file, SCRIPT, place) > 0 && fclose(file) == 0, "cannot write the script");
}

static bool has_key(const server *s)
{
    return fl_meta_has_finalizer(s->object, KEY);
}

static bool has_lost_key(const server *s)
{
    return !has_key(s);
}

static bool was_refused(const server *s)
{
    return s->refused_calls > 0;
}

static bool run_until(trial *t, bool (*is_done)(const server *s))
{
    fl_clock *clock = &t->engine->runtime.clock;
    const double deadline = fl_clock_now(clock) + 600;
    bool running = true;

    while (!is_done(&t->server) && fl_clock_now(clock) < deadline) {
        fl_clock_skip(clock);
        INSIST(finlua_engine_step(t->engine, &running, &t->error));
        check(running, "the engine stopped");
    }
    return is_done(&t->server);
}

static void start(trial *t)
{
    const finlua_options options = {.size = sizeof options, .log = on_log};
    const finlua_cluster cluster = {.size = sizeof cluster, .server = "http://api.invalid"};
    int descriptor;

    INSIST(finlua_engine_new(&options, &t->engine, &t->error));
    fl_runtime *runtime = &t->engine->runtime;
    fl_clock_make_virtual(&runtime->clock, 1);
    runtime->curl->free(runtime->curl);
    server_open(&t->server, &runtime->clock);
    runtime->curl = runtime->outbound.inner = &t->server.http;

    save(t, "wrong");
    INSIST(finlua_engine_load(t->engine, t->path, &t->error));
    INSIST(finlua_engine_connect(t->engine, &cluster, &t->error));
    INSIST(finlua_engine_start(t->engine, &descriptor, &t->error));
}

static void live(const char *path)
{
    trial own = {.path = path}, *t = &own;
    const server *s = &t->server;

    the_ration.made = 0;
    start(t);
    check(run_until(t, has_key), "the key was never added");
    server_delete(&t->server);
    check(run_until(t, was_refused), "the cleanup never ran");
    check(has_key(s), "the key went without its cleanup");

    save(t, "right");
    check(run_until(t, has_lost_key), "the object is stuck after the reload");
    check(s->accepted_calls, "the key went without its cleanup");
    check(*fl_json_get_string(fl_json_get(s->object, "status"), "phase") &&
              fl_json_get(fl_meta_get(s->object, FL_META_annotations), "cleaned"),
          "the key went before the changes were saved");
    check(fl_meta_has_finalizer(s->object, "other.io/f"), "another owner's key went");
    the_ration.is_on = true;
    finlua_engine_free(t->engine);
    the_ration.is_on = false;
    check(the_ration.live == 0, "memory leaked");
}

static void on_crash(int number)
{
    check(false, strsignal(number));
}

int main(int argc, char **argv)
{
    /* Lua collects and asks again after one refusal. */
    static const long bursts[] = {1, 2, 40};
    char folder[] = "/tmp/finlua-XXXXXX", path[64];
    int64_t stride;
    long runs = 0;

    if (argc == 3) { /* starve FIRST COUNT repeats one run, with its log */
        is_traced = true;
        the_ration.first = strtol(argv[1], NULL, 10);
        the_ration.refused = strtol(argv[2], NULL, 10);
        stride = 1;
    } else if (argc != 2 || !fl_text_to_int(argv[1], &stride) || stride < 1) {
        fprintf(stderr, "usage: starve STRIDE, or starve FIRST COUNT\n");
        return 2;
    }
#ifndef __SANITIZE_ADDRESS__
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_crash}, NULL);
#endif
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = on_crash}, NULL);
    ration_init();
    check(mkdtemp(folder), "cannot make a folder");
    snprintf(path, sizeof path, "%s/dns.lua", folder);
    live(path);

    const long total = the_ration.made;
    for (size_t i = 0; !is_traced && i < FL_COUNT(bursts); i++) {
        the_ration.refused = bursts[i];
        for (the_ration.first = 1; the_ration.first <= total; the_ration.first += stride, runs++)
            live(path);
    }
    unlink(path);
    rmdir(folder);
    printf("ok 1 - %ld runs over %ld allocations\n", runs, total);
    return 0;
}

/* Runs scripts against a cluster on the host's libev loop, with a function that answers later.
 *   libev_host KUBECONFIG NAMESPACE SCRIPT */
#include <finlua/ev.h>
#include <finlua/finlua.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static void on_time(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    finlua_call_return(timer->data, "\"rested\"");
    free(timer);
}

/* host.rest(seconds). It ignores cancelling, which is fine: it answers all the same. */
static void rest(void *loop, finlua_call *call, const char *argument)
{
    ev_timer *timer = malloc(sizeof *timer);

    if (!timer) {
        finlua_call_fail(call, "out of memory");
        return;
    }
    ev_timer_init(timer, on_time, strtod(argument, NULL), 0);
    timer->data = call;
    ev_timer_start(loop, timer);
}

static void on_log(void *context, const finlua_log_record *record)
{
    (void)context;
    fprintf(stderr, "%s %s\n", record->object, record->message);
}

static void on_signal(struct ev_loop *loop, ev_signal *watcher, int events)
{
    (void)loop, (void)events;
    finlua_engine_stop(watcher->data);
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: libev_host KUBECONFIG NAMESPACE SCRIPT\n", stderr);
        return 2;
    }
    const finlua_options options = {.size = sizeof options, .log = on_log};
    const finlua_cluster cluster = {.size = sizeof cluster, .kubeconfig = argv[1]};
    struct ev_loop *loop = ev_default_loop(0);
    finlua_engine *engine = NULL;
    finlua_error error;
    finlua_ev link;
    ev_signal terminate;

    const bool failed = finlua_engine_new(&options, &engine, &error) ||
                        finlua_engine_define(engine, "rest", rest, NULL, loop, &error) ||
                        finlua_engine_add_namespace(engine, argv[2], &error) ||
                        finlua_engine_load(engine, argv[3], &error) ||
                        finlua_engine_connect(engine, &cluster, &error) ||
                        finlua_ev_attach(loop, &link, engine, &error);
    if (failed) {
        fprintf(stderr, "%s\n", error.message);
    } else {
        ev_signal_init(&terminate, on_signal, SIGTERM);
        terminate.data = engine;
        ev_signal_start(loop, &terminate);
        ev_unref(loop); /* so that the loop ends with the engine */
        ev_run(loop, 0);
    }
    finlua_engine_free(engine);
    ev_loop_destroy(loop);
    return failed;
}

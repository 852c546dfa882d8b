#include "bridge.h"

#include <poll.h>

#include "_cgo_export.h"

static void on_log(void *handle, const finlua_log_record *record)
{
    finluaLog((uintptr_t)handle, (finlua_log_record *)record);
}

static void on_call(void *handle, finlua_call *call, const char *argument)
{
    finluaCall((uintptr_t)handle, call, (char *)argument);
}

static void on_cancel(void *handle, finlua_call *call)
{
    finluaCancel((uintptr_t)handle, (uintptr_t)call);
}

static void on_done(void *handle, finlua_result *result, const finlua_error *error)
{
    finluaDone((uintptr_t)handle, result, (finlua_error *)error);
}

finlua_status go_new(finlua_options *options, uintptr_t handle, finlua_engine **engine,
                     finlua_error *error)
{
    finlua_options own = *options;

    own.log = on_log;
    own.log_context = (void *)handle;
    return finlua_engine_new(&own, engine, error);
}

finlua_status go_define(finlua_engine *engine, const char *name, uintptr_t handle,
                        finlua_error *error)
{
    return finlua_engine_define(engine, name, on_call, on_cancel, (void *)handle, error);
}

finlua_status go_use_database(finlua_engine *engine, const char *tables, double poll,
                              uintptr_t handle, finlua_error *error)
{
    const finlua_database database = {sizeof database, (void *)handle, tables,
                                      on_call,         on_cancel,      poll};

    return finlua_engine_use_database(engine, &database, error);
}

finlua_status go_submit(finlua_engine *engine, const char *json, size_t length, const char *key,
                        finlua_keying keying, uintptr_t handle, uint64_t *ticket,
                        finlua_error *error)
{
    const finlua_submission submission = {sizeof submission, json,           length, key,
                                          on_done,           (void *)handle, keying};

    return finlua_engine_submit(engine, &submission, ticket, error);
}

void go_wait(int descriptor, double seconds)
{
    poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1,
         seconds < 0 || seconds > 60 ? 60000 : (int)(seconds * 1000 + 0.999));
}

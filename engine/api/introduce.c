#include "api/introduce.h"

#include "api/engine.h"
#include "reconcile/stats.h"

static bool add_names(void *keys, fl_finalizer *finalizer)
{
    return fl_json_append(keys, fl_json_copy(finalizer->names));
}

/* Without memory for one of these, only a hint is lost. */
static void note_denied(void *about, const char *key, const char *resource)
{
    fl_json_append(
        fl_json_ensure(fl_json_ensure(about, "denied", FL_JSON_OBJECT), key, FL_JSON_ARRAY),
        fl_json_new_string(resource));
}

static void note_watch(void *about, const char *key, const char *resource, bool is_up)
{
    if (!is_up)
        fl_json_append(
            fl_json_ensure(fl_json_ensure(about, "unwatched", FL_JSON_OBJECT), key, FL_JSON_ARRAY),
            fl_json_new_string(resource));
}

bool fl_engine_introduce(void *context, fl_json *lease)
{
    const finlua_engine *engine = context;
    const finlua_operation *how = &engine->service.how;
    fl_json *metadata = fl_json_get(lease, "metadata"), *about = fl_json_new_object();
    fl_buf name = {0}, text = {0};

    fl_engine_write_name(engine, &name);
    const bool is_whole =
        fl_json_add(about, "v", fl_json_new_int(1)) &&
        fl_json_set_string(about, "engine", fl_buf_text(&name)) &&
        fl_json_add(about, "shard", fl_json_new_int((int64_t)how->shard)) &&
        fl_json_add(about, "shards",
                    fl_json_new_int(how->shard_count ? (int64_t)how->shard_count : 1)) &&
        fl_script_set_each(&engine->scripts, add_names,
                           fl_json_ensure(about, "keys", FL_JSON_ARRAY));
    if (is_whole && engine->serving)
        fl_reconciler_stats(
            engine->serving,
            &(fl_stats_visitor){.watch = note_watch, .denied = note_denied, .context = about});
    if (is_whole)
        fl_json_write(&text, about, 0);
    const bool ok = is_whole && !text.failed && !name.failed &&
                    fl_json_set_string(fl_json_ensure(metadata, "labels", FL_JSON_OBJECT),
                                       "finlua/engine", "true") &&
                    fl_json_set_string(fl_json_ensure(metadata, "annotations", FL_JSON_OBJECT),
                                       "finlua/engine", text.data);
    fl_json_free(about);
    fl_buf_free(&name);
    fl_buf_free(&text);
    return ok;
}

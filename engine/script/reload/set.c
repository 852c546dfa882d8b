#include "script/reload/set.h"

#include <string.h>

#include "base/text.h"
#include "core/registry.h"
#include "script/reload/shared.h"

static bool check_serves(const entry *e, fl_error *err)
{
    return !e || !e->latest ||
           fl_fail(err, FINLUA_ERR_SCRIPT, "%s", e->problem ? e->problem : "out of memory");
}

bool fl_script_set_add(fl_script_set *set, const char *path, fl_error *err)
{
    fl_auto_json *found = fl_json_new_object();
    bool is_folder = false;
    bool ok = found ? fl_sources_list(found, path, &is_folder, err) : fl_no_memory(err);

    if (!ok && err->status == FINLUA_ERR_NOT_FOUND)
        err->status = FINLUA_ERR_INPUT;
    if (ok && !fl_json_first(found))
        ok = fl_bad_input(err, "%s holds no scripts (*.lua)", path);
    if (!set->roots)
        set->roots = fl_json_new_object();
    ok = ok &&
         ((fl_json_set(set->roots, path, fl_json_new_bool(is_folder)) && fl_json_sort(found)) ||
          fl_no_memory(err));
    fl_json_each (file, ok ? found : NULL) {
        entry *e = fl_entry_ensure(set, fl_json_key(file));

        if (e)
            e->present = true;
        ok = ((e && fl_entry_load_changed(set, e, false, false)) || fl_no_memory(err)) && ok;
    }
    ok = (fl_round_run(set) || fl_no_memory(err)) && ok;
    fl_json_each (file, found)
        ok = ok && check_serves(fl_entry_find(set, fl_json_key(file)), err);
    return ok;
}

/* Takes the script over. One that is refused is not kept for later, as a file is. */
static bool give(fl_script_set *set, fl_script *script, fl_error *err)
{
    entry *e = script ? fl_entry_ensure(set, script->sources->path) : NULL;

    if (!e || (e->present && !e->is_given)) {
        fl_script_drop(script);
        return e ? fl_bad_input(err, "%s is the name of a file that is loaded", e->path)
                 : fl_no_memory(err);
    }
    fl_entry_drop_latest(e);
    e->latest = script;
    e->present = e->is_given = true;
    const bool ok = (fl_round_run(set) || fl_no_memory(err)) && check_serves(e, err);
    fl_entry_drop_latest(e);
    if (!e->serving)
        fl_entry_free(e);
    return ok;
}

bool fl_script_set_put(fl_script_set *set, const char *name, const char *text, size_t size,
                       fl_error *err)
{
    fl_source_file *sources = NULL;

    return give(set, fl_script_load(set->options, fl_sources_put(&sources, name, text, size)), err);
}

bool fl_script_set_adopt(fl_script_set *set, fl_finalizer *finalizer, fl_error *err)
{
    if (fl_entry_find(set, finalizer->key)) {
        fl_error_taken(err, finalizer->key);
        return false;
    }
    const bool ok = give(set, fl_script_adopt(set->options, finalizer), err);
    if (!ok && err->status == FINLUA_ERR_SCRIPT)
        err->status = FINLUA_ERR_INPUT;
    return ok;
}

static bool is_under_a_root(const fl_script_set *set, const char *path)
{
    fl_json_each (root, set->roots) {
        const char *rest =
            fl_text_starts(path, fl_json_key(root)) ? path + strlen(fl_json_key(root)) : NULL;

        if (rest && (!*rest || ((*rest == '/' || rest[-1] == '/') && !strchr(rest + 1, '/'))))
            return true;
    }
    return false;
}

bool fl_script_set_remove(fl_script_set *set, const char *name, fl_error *err)
{
    const entry *named = fl_entry_find(set, name);

    if (!(named && named->is_given) && !fl_json_get(set->roots, name))
        return fl_bad_input(err, "nothing was loaded under the name \"%s\"", name);
    fl_json_remove(set->roots, name);
    each_entry (at, set) {
        entry *e = ENTRY(at);

        e->present =
            e->present &&
            (e->is_given ? e != named : e->is_from_configmap || is_under_a_root(set, e->path));
    }
    return fl_round_run(set) || fl_no_memory(err);
}

fl_keys fl_script_set_keys(const fl_script_set *set)
{
    return (fl_keys){fl_round_find, set};
}

static bool collect_key(void *keys, fl_finalizer *finalizer)
{
    return fl_json_set(keys, finalizer->key, fl_json_new_null());
}

fl_json *fl_script_set_list(const fl_script_set *set)
{
    fl_json *keys = fl_json_new_object();

    return fl_json_keep_if(keys, fl_script_set_each(set, collect_key, keys) && fl_json_sort(keys));
}

bool fl_script_set_restart(const fl_script_set *set, fl_error *err)
{
    each_entry (at, set)
        if (ENTRY(at)->serving && !fl_script_restart(ENTRY(at)->serving))
            return fl_fail(err, FINLUA_ERR_SCRIPT, "%s does not load a second time",
                           ENTRY(at)->path);
    return true;
}

const char *fl_script_set_problem(const fl_script_set *set, const char *prefix)
{
    each_entry (at, set)
        if (ENTRY(at)->latest && !ENTRY(at)->is_slow && fl_text_starts(ENTRY(at)->path, prefix))
            return ENTRY(at)->problem ? ENTRY(at)->problem : "out of memory";
    return NULL;
}

bool fl_script_set_list_lost(const fl_script_set *set, const char *prefix, fl_json *lost)
{
    each_entry (at, set) {
        const entry *e = ENTRY(at);

        if (e->lost && fl_text_starts(e->path, prefix) &&
            !fl_json_set(lost, e->path, fl_json_copy(e->lost)))
            return false;
    }
    return true;
}

bool fl_script_set_is_loading(const fl_script_set *set, const char *prefix)
{
    each_entry (at, set)
        if (ENTRY(at)->is_slow && fl_text_starts(ENTRY(at)->path, prefix))
            return true;
    return false;
}

bool fl_script_set_is_from_configmap(const fl_script_set *set, const fl_finalizer *finalizer)
{
    each_entry (at, set)
        if (fl_script_find(ENTRY(at)->serving, finalizer->key))
            return ENTRY(at)->is_from_configmap;
    return false;
}

const char *fl_script_set_unserved(const fl_script_set *set)
{
    each_entry (at, set)
        if (ENTRY(at)->present && ENTRY(at)->problem && !ENTRY(at)->serving)
            return ENTRY(at)->path;
    return NULL;
}

size_t fl_script_set_count_refused(const fl_script_set *set)
{
    size_t count = 0;

    each_entry (at, set)
        count += ENTRY(at)->latest && !ENTRY(at)->is_slow;
    return count;
}

/* Where there is no script to read it, a setting that no builtin takes is a slip. */
static bool check_settings(const fl_script_set *set, fl_error *err)
{
    bool only_builtins = !fl_list_is_empty(&set->entries) && !configmaps_of(set);

    each_entry (at, set)
        only_builtins = only_builtins && fl_text_starts(ENTRY(at)->path, FL_BUILTIN);
    for (const fl_setting *s = set->options->services.settings; s && only_builtins; s = s->next)
        if (!s->is_used)
            return fl_bad_input(err, "the setting \"%s\" is not an option of any builtin here",
                                s->name);
    return true;
}

bool fl_script_set_check(const fl_script_set *set, fl_error *err)
{
    if (!check_settings(set, err))
        return false;
    each_entry (at, set) {
        const fl_script *script = ENTRY(at)->is_from_configmap ? NULL : ENTRY(at)->serving;

        for (size_t i = 0; script && i < script->finalizer_count; i++)
            if (!fl_after_check(script->finalizers[i], (fl_keys){fl_round_find, set}, true, err) ||
                !fl_round_allows_options(set, script->finalizers[i], err))
                return false;
    }
    return true;
}

fl_reconciler *fl_script_set_serve(fl_script_set *set, fl_reconciler_options options, bool follow,
                                   fl_error *err)
{
    const bool serves = options.duty != FL_STANDS_BY;

    if (serves && !fl_script_set_check(set, err))
        return NULL;
    const bool ok = (set->reconciler ? fl_reconciler_configure(set->reconciler, &options, err)
                                     : (set->reconciler = fl_reconciler_new(&options)) != NULL) &&
                    fl_round_put_all(set);
    fl_script_set_stop_following(set);
    set->is_serving = ok && (serves || follow);
    if (ok && follow)
        fl_script_set_start_following(set);
    return ok || fl_no_memory(err) ? set->reconciler : NULL;
}

void fl_script_set_finish(fl_script_set *set)
{
    fl_script_set_stop_following(set);
    fl_reconciler_free(set->reconciler);
    set->reconciler = NULL;
    set->is_serving = false;
}

void fl_script_set_init(fl_script_set *set, const fl_script_options *options)
{
    *set = (fl_script_set){.options = options, .quick_seconds = QUICK_SECONDS};
    fl_list_init(&set->entries);
}

void fl_script_set_clear(fl_script_set *set)
{
    fl_script_set_finish(set);
    fl_list_drain (at, &set->entries)
        fl_entry_free(ENTRY(at));
    fl_json_free(set->roots);
    fl_json_free(set->owners);
    fl_json_free(set->last_served);
    fl_json_free(set->records);
    fl_timer_stop(set->options->services.clock, &set->slow_timer);
    fl_script_set_init(set, set->options);
}

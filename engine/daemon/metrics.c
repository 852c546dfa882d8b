#include "daemon/metrics.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "core/protects.h"
#include "core/registry.h"
#include "daemon/announce.h"
#include "daemon/configmaps.h"
#include "daemon/inventories.h"
#include "reconcile/report/stats.h"

/* Prometheus wants the samples of one metric together. */
enum {
    ATTEMPTS,
    DURATION,
    STEPS,
    ADDED,
    RELEASED,
    ABANDONED,
    LOST,
    RETAINED,
    SOFT_DELETED,
    RESTORED,
    COPIES,
    TRIPS,
    PAUSED,
    TRIPPED,
    HELD,
    QUEUED,
    RUNNING,
    OLDEST,
    HOLDS,
    TOMBSTONES,
    OVERDUE,
    DAMAGED,
    ORPHANS,
    INVENTORY_FAILED,
    WATCH,
    ADDING,
    DENIED,
    RIVALS,
    OWNERLESS,
    LEADER,
    RELOADS,
    REFUSED,
    DROPPED,
    REQUESTS,
    METRIC_COUNT
};

static const struct {
    const char *name, *type, *help;
} METRICS[METRIC_COUNT] = {
    {"attempts_total", "counter", "Attempts that have ended, by outcome."},
    {"attempt_duration_seconds", "histogram", "How long attempts took."},
    {"steps_total", "counter", "Calls of ctx:step that have ended, by outcome."},
    {"keys_added_total", "counter", "Times the key was added."},
    {"keys_released_total", "counter", "Times the key was released after its cleanup."},
    {"keys_abandoned_total", "counter", "Times the key was released by give_up_after."},
    {"keys_lost_total", "counter", "Objects that went, or lost the key, with no cleanup."},
    {"keys_retained_total", "counter", "Times the key was released with the data kept."},
    {"soft_deleted_total", "counter", "Objects that were saved as tombstones."},
    {"restored_total", "counter", "Tombstones whose id an object has again."},
    {"copies", "gauge", "Live objects whose id is not their UID, and is not adopted."},
    {"brake_trips_total", "counter", "Times this engine's brake paused the key."},
    {"paused", "gauge", "Whether the key is paused."},
    {"brake_tripped", "gauge", "Whether the key is paused by its brake."},
    {"held_objects", "gauge", "Deleted objects that still have the key."},
    {"queue_depth", "gauge", "Held objects that are due, and wait for their turn."},
    {"running_attempts", "gauge", "Held objects that are being worked on."},
    {"oldest_pending_deletion_seconds", "gauge",
     "Time since the delete of the object that is held longest."},
    {"waiting_objects", "gauge", "Held objects that are under a hold, by its reason."},
    {"tombstones", "gauge", "Deleted objects whose cleanup waits in a tombstone."},
    {"tombstones_overdue", "gauge", "Tombstones that are over an hour past their time."},
    {"records_unreadable", "gauge",
     "Tombstones and adoptions that are damaged, or of a later version."},
    {"orphans", "gauge", "Entries that were orphans in the last two inventories that succeeded."},
    {"inventory_failed", "gauge", "Whether the last inventory failed."},
    {"watch_up", "gauge", "Whether the resource is found, listed and watched."},
    {"pending_additions", "gauge", "Live objects that wait for keys."},
    {"resources_denied", "gauge", "Resources of keys on which the engine lacks rights."},
    {"rival_engine", "gauge",
     "Another engine that has the key; standing_by says whether this one gives way."},
    {"ownerless_key", "gauge", "A key whose script has gone, and which objects may still have."},
    {"leader", "gauge", "Whether this engine does the work, and does not stand by."},
    {"reloads_total", "counter", "New versions of scripts, by result."},
    {"scripts_refused", "gauge", "Scripts whose file does not load."},
    {"audit_lines_dropped_total", "counter", "Lines of the audit that could not be written."},
    {"api_requests_total", "counter",
     "Requests to the API server that have ended. The code 0 is no answer."}};

/* `labels` may be "". */
static void sample(fl_buf *samples, int metric, const char *suffix, const char *labels,
                   double value)
{
    char number[FL_NUMBER_SIZE];

    fl_text_from_double(number, value);
    fl_buf_printf(&samples[metric], "finlua_%s%s%s%s%s %s\n", METRICS[metric].name, suffix,
                  *labels ? "{" : "", labels, *labels ? "}" : "", number);
}

static void label(fl_buf *labels, const char *name, const char *value)
{
    fl_buf_printf(labels, "%s%s=\"", labels->size ? "," : "", name);
    for (; *value; value++) {
        if (strchr("\\\"\n", *value))
            fl_buf_putc(labels, '\\');
        fl_buf_putc(labels, (char)(*value == '\n' ? 'n' : *value));
    }
    fl_buf_putc(labels, '"');
}

/* Up to three labels. */
static void labelled(fl_buf *samples, int metric, const char *suffix, const char *const pairs[6],
                     double value)
{
    fl_auto_buf labels = {0};

    for (size_t i = 0; i < 6 && pairs[i]; i += 2)
        label(&labels, pairs[i], pairs[i + 1]);
    sample(samples, metric, suffix, fl_buf_text(&labels), value);
    samples[metric].failed = samples[metric].failed || labels.failed;
}

#define LABELS(...) ((const char *const[6]){__VA_ARGS__})

static void on_key(void *samples, const fl_key_stats *s)
{
    const fl_counts *counts = s->counts;
    const double values[] = {[ADDED] = (double)counts->added,
                             [RELEASED] = (double)counts->released,
                             [ABANDONED] = (double)counts->abandoned,
                             [LOST] = (double)counts->lost,
                             [RETAINED] = (double)counts->retained,
                             [SOFT_DELETED] = (double)counts->soft_deleted,
                             [RESTORED] = (double)counts->restored,
                             [COPIES] = (double)s->copies,
                             [TRIPS] = (double)counts->trips,
                             [PAUSED] = s->pause.is_on,
                             [TRIPPED] = s->pause.is_on &&
                                         fl_json_is_true(fl_json_get(s->pause.record, "brake")),
                             [HELD] = (double)s->held,
                             [QUEUED] = (double)s->queued,
                             [RUNNING] = (double)s->running,
                             [OLDEST] = s->oldest};
    char bound[FL_NUMBER_SIZE];
    double total = 0;

    for (finlua_outcome outcome = FINLUA_FAILED; outcome <= FINLUA_RELEASED; outcome++) {
        total += (double)counts->attempts[outcome];
        labelled(samples, ATTEMPTS, "", LABELS("key", s->key, "outcome", fl_outcome_name(outcome)),
                 (double)counts->attempts[outcome]);
    }
    for (size_t i = 0; i < FL_BUCKET_COUNT; i++) {
        fl_text_from_double(bound, FL_BUCKET_SECONDS[i]);
        labelled(samples, DURATION, "_bucket", LABELS("key", s->key, "le", bound),
                 (double)counts->buckets[i]);
    }
    labelled(samples, DURATION, "_bucket", LABELS("key", s->key, "le", "+Inf"), total);
    labelled(samples, DURATION, "_sum", LABELS("key", s->key), counts->seconds);
    labelled(samples, DURATION, "_count", LABELS("key", s->key), total);
    for (size_t i = 0; i < FL_STEP_OUTCOME_COUNT; i++)
        labelled(samples, STEPS, "", LABELS("key", s->key, "outcome", FL_STEP_OUTCOMES[i]),
                 (double)counts->steps[i]);
    for (fl_hold hold = FL_HOLD_PAUSE; hold < FL_HOLD_COUNT; hold++)
        if (hold != FL_HOLD_SOFT_DELETE)
            labelled(samples, HOLDS, "", LABELS("key", s->key, "reason", FL_HOLD_NAMES[hold]),
                     (double)s->holds[hold]);
    for (int metric = ADDED; metric <= OLDEST; metric++)
        labelled(samples, metric, "", LABELS("key", s->key), values[metric]);
}

static void on_watch(void *samples, const char *key, const char *resource, bool is_up)
{
    labelled(samples, WATCH, "", LABELS("key", key, "resource", resource), is_up);
}

static void on_rival(void *samples, const char *key, const char *engine, bool goes_first)
{
    labelled(samples, RIVALS, "",
             LABELS("key", key, "engine", engine, "standing_by", goes_first ? "true" : "false"), 1);
}

static void on_tombstones(void *samples, const char *key, int64_t count, int64_t overdue)
{
    labelled(samples, TOMBSTONES, "", LABELS("key", key), (double)count);
    labelled(samples, OVERDUE, "", LABELS("key", key), (double)overdue);
}

static void on_ownerless(void *samples, const char *key)
{
    labelled(samples, OWNERLESS, "", LABELS("key", key), 1);
}

/* After a failure, a count of none would claim more than is known. */
static void on_inventory(void *samples, const char *key, int64_t orphans, bool has_failed)
{
    if (orphans > 0 || (orphans == 0 && !has_failed))
        labelled(samples, ORPHANS, "", LABELS("key", key), (double)orphans);
    labelled(samples, INVENTORY_FAILED, "", LABELS("key", key), has_failed);
}

static void write_metrics(finlua_engine *engine, fl_buf *out)
{
    const finlua_operation *how = &engine->service.how;
    char shard[2 * FL_NUMBER_SIZE];
    fl_buf samples[METRIC_COUNT] = {0};
    const fl_stats stats =
        engine->serving
            ? fl_reconciler_stats(engine->serving, &(fl_stats_visitor){.key = on_key,
                                                                       .watch = on_watch,
                                                                       .rival = on_rival,
                                                                       .tombstones = on_tombstones,
                                                                       .context = samples})
            : (fl_stats){0};

    fl_announcer_each_ownerless(engine->service.announcer, on_ownerless, samples);
    fl_inventories_each(engine->service.inventories, on_inventory, samples);
    sample(samples, ADDING, "", "", (double)stats.adding);
    sample(samples, DAMAGED, "", "", (double)stats.damaged);
    sample(samples, DENIED, "", "", (double)stats.denied);
    snprintf(shard, sizeof shard, "%zu/%zu", how->shard, how->shard_count ? how->shard_count : 1);
    labelled(samples, LEADER, "", LABELS("shard", shard), engine->serving != NULL);
    labelled(samples, RELOADS, "", LABELS("result", "loaded"), (double)engine->scripts.reloads);
    labelled(samples, RELOADS, "", LABELS("result", "refused"), (double)engine->scripts.refusals);
    sample(samples, REFUSED, "", "", (double)fl_script_set_count_refused(&engine->scripts));
    sample(samples, DROPPED, "", "", (double)fl_appender_dropped(engine->service.audit));
    fl_json_each (method, engine->runtime.request_counts)
        fl_json_each (code, method)
            labelled(samples, REQUESTS, "",
                     LABELS("method", fl_json_key(method), "code", fl_json_key(code)),
                     (double)fl_json_get_int(method, fl_json_key(code)));
    for (int i = 0; i < METRIC_COUNT; i++) {
        fl_buf_printf(out, "# HELP finlua_%s %s\n# TYPE finlua_%s %s\n%s", METRICS[i].name,
                      METRICS[i].help, METRICS[i].name, METRICS[i].type, fl_buf_text(&samples[i]));
        out->failed = out->failed || samples[i].failed;
        fl_buf_free(&samples[i]);
    }
}

typedef struct readiness {
    const finlua_engine *engine;
    fl_buf *out;
} readiness;

/* A team's trouble is on its ConfigMap. In /readyz it would stop every rollout of the engine. */
static void name_if_down(void *context, const char *key, const char *resource, bool is_up)
{
    const readiness *r = context;
    const bool is_derived = fl_text_starts(key, FL_PROTECTED_PREFIX);
    const fl_keys keys = fl_script_set_keys(&r->engine->scripts);
    const fl_finalizer *owner = keys.find(keys.context, key);

    if (!owner && is_derived)
        owner = keys.find(keys.context, key + strlen(FL_PROTECTED_PREFIX));
    if (!is_up && !(owner && fl_script_set_is_from_configmap(&r->engine->scripts, owner)))
        fl_buf_printf(r->out, "%s is not watching %s\n", key, resource);
}

static void write_unreadiness(finlua_engine *engine, fl_buf *out)
{
    if (engine->stops)
        fl_buf_puts(out, "stopping\n");
    else if (!fl_configmaps_are_read(engine->service.configmaps))
        fl_buf_puts(out, "the ConfigMaps of scripts have not been read\n");
    else if (engine->serving)
        fl_reconciler_stats(
            engine->serving,
            &(fl_stats_visitor){.watch = name_if_down, .context = &(readiness){engine, out}});
    else if (!engine->service.election || !fl_election_is_healthy(engine->service.election))
        fl_buf_puts(out, "the Lease cannot be used\n");
}

int fl_engine_answer(void *engine, const char *path, fl_buf *body)
{
    if (strcmp(path, "/metrics") == 0) {
        write_metrics(engine, body);
        return 200;
    }
    if (strcmp(path, "/readyz") == 0)
        write_unreadiness(engine, body);
    else if (strcmp(path, "/healthz") != 0)
        return 404;
    if (body->size)
        return 503;
    fl_buf_puts(body, "ok\n");
    return 200;
}

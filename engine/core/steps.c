#include "core/steps.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/crypto.h"
#include "base/list.h"
#include "base/text.h"
#include "core/records/selection.h"
#include "object/meta.h"
#include "object/patch.h"

const char *const FL_STEP_OUTCOMES[] = {"done", "replayed", "waiting", "failed", "broken", NULL};

static const char *const WENT_BY[] = {"", "uid", "id"};

enum { HASH_SIZE = 17 };

static void count(const fl_steps *steps, fl_step_outcome outcome)
{
    if (steps->counts)
        steps->counts[outcome]++;
}

static void drop(fl_json **value)
{
    fl_json_free(*value);
    *value = NULL;
}

static const char *write_hash(char text[HASH_SIZE], uint64_t hash)
{
    snprintf(text, HASH_SIZE, "%016" PRIx64, hash);
    return text;
}

static void drop_text(char **text)
{
    free(*text);
    *text = NULL;
}

/* Notes the entry in the journal, if that could be saved with it. Takes the entry over if not. */
static bool check_room(fl_steps *steps, fl_json *entry, fl_error *err)
{
    return fl_json_keep_if(entry, fl_journal_add(steps->journal, &steps->size, entry, err));
}

/* A stored format: an outside service remembers it. It has the shape of a random UUID, which is
 * what most of them ask for. */
static bool make_id(fl_step *step, const fl_steps *steps, const char *name, const fl_json *entry,
                    fl_error *err)
{
    const fl_json *journal = steps->journal;
    const fl_selection selection = fl_selection_read(steps->object, steps->names);
    fl_auto_buf text = {0}, digest = {0};
    const char *hex = "0123456789abcdef";
    char *at = step->id; /* which is zeroed */

    fl_buf_printf(&text, "%s\n%s\n%s\n%" PRId64, fl_json_get_string(journal, "uid"),
                  fl_json_get_string(journal, "key"), name, fl_json_get_int(entry, "forgets"));
    if (selection.state == FL_SELECTION_BEGUN) /* each deselection has ids of its own */
        fl_buf_printf(&text, "\n%" PRId64, selection.round);
    const bool ok = (!text.failed || fl_no_memory(err)) &&
                    fl_digest(&digest, "SHA256", text.data, text.size, err);
    for (int i = 0; ok && i < 16; i++) {
        const unsigned plain = (unsigned char)digest.data[i];
        const unsigned byte = i == 6 ? 0x40 | plain % 16 : i == 8 ? 0x80 | plain % 64 : plain;

        if (i >= 4 && i <= 10 && i % 2 == 0)
            *at++ = '-';
        *at++ = hex[byte / 16];
        *at++ = hex[byte % 16];
    }
    return ok;
}

static bool take_name(fl_steps *steps, const char *name, fl_error *err)
{
    if (!*name || strlen(name) > FL_STEP_NAME_LIMIT || !fl_utf8_valid(name, strlen(name)))
        return fl_fail(err, FINLUA_ERR_SCRIPT, "a step's name must be 1 to %d bytes of UTF-8",
                       FL_STEP_NAME_LIMIT);
    if (steps->running)
        return fl_fail(err, FINLUA_ERR_SCRIPT, "step \"%s\" is inside step \"%s\"; put it after it",
                       name, steps->running);
    if (fl_json_get(steps->used, name))
        return fl_fail(err, FINLUA_ERR_SCRIPT,
                       "the name \"%s\" is used twice in one attempt; give each step its own",
                       name);
    if (!steps->used)
        steps->used = fl_json_new_object();
    return fl_json_add(steps->used, name, fl_json_new_null()) || fl_no_memory(err);
}

static void note_entries(fl_steps_history *history, const fl_json *journal)
{
    const size_t entries = fl_json_count(fl_json_get(journal, "steps"));

    if (entries < history->entries && !history->is_news) {
        history->resets = (uint8_t)(history->resets + (history->resets < UINT8_MAX));
        history->is_news = true;
    }
    history->entries = (uint16_t)entries;
}

static fl_json *read_journal(fl_steps *steps, const fl_json *object,
                             char annotation[FL_ANNOTATION_NAME_SIZE], fl_error *err)
{
    fl_json *journal = fl_journal_read(object, steps->names, annotation, err);

    if (journal) {
        note_entries(steps->history, journal);
        steps->lacks_key =
            fl_journal_lacks_key(object, annotation, fl_json_string(fl_json_first(steps->names)));
    }
    return journal;
}

static bool sign(const fl_steps *steps, fl_json *entry)
{
    char hash[HASH_SIZE];

    return fl_json_set_string(entry, "script", write_hash(hash, steps->script)) &&
           fl_json_set_string(entry, "code", write_hash(hash, steps->code));
}

static bool is_signed_by_this_code(const fl_steps *steps, const fl_json *entry)
{
    char hash[HASH_SIZE];

    return strcmp(fl_json_get_string(entry, "script"), write_hash(hash, steps->script)) == 0 ||
           strcmp(fl_json_get_string(entry, "code"), write_hash(hash, steps->code)) == 0;
}

static bool open_journal(fl_steps *steps, fl_error *err)
{
    char annotation[FL_ANNOTATION_NAME_SIZE];
    fl_json *journal = read_journal(steps, steps->object, annotation, err);

    if (!journal)
        return false;
    if (!fl_json_keep_if(journal, (steps->saved = fl_json_print(journal))))
        return fl_no_memory(err);
    steps->journal = journal;
    steps->size = fl_journal_size(journal, steps->saved);
    return true;
}

bool fl_step_begin(fl_steps *steps, const char *name, fl_step *step, fl_error *err)
{
    if (!take_name(steps, name, err) || (!steps->journal && !open_journal(steps, err)))
        return false;
    const fl_json *entry = fl_journal_find(steps->journal, name);
    *step = (fl_step){.state = fl_step_state_of(entry),
                      .value = fl_json_get(entry, "value"),
                      .why = fl_json_get_string(entry, "why"),
                      .is_repeated = entry || steps->may_have_run || steps->history->resets,
                      .saw_404 = fl_json_is_true(fl_json_get(entry, "saw404")),
                      .is_of_other_code = !entry || !is_signed_by_this_code(steps, entry)};
    for (fl_went_by by = FL_BY_UID; by < FL_COUNT(WENT_BY); by++)
        if (strcmp(fl_json_get_string(entry, "by"), WENT_BY[by]) == 0)
            step->went_by = by;
    if (step->state == FL_STEP_BROKEN && step->is_of_other_code)
        step->state = FL_STEP_ABSENT;
    if (step->state == FL_STEP_DONE || step->state == FL_STEP_BROKEN) {
        count(steps, step->state == FL_STEP_DONE ? FL_STEP_IS_REPLAYED : FL_STEP_IS_BROKEN);
        return true;
    }
    if (!make_id(step, steps, name, entry, err))
        return false;
    steps->was_refused = steps->is_held && steps->is_held(steps);
    if ((step->state != FL_STEP_BEGUN || steps->lacks_key) && !steps->was_refused) {
        fl_json *beginning = fl_step_entry(name, FL_STEP_BEGUN, entry);

        step->value = NULL; /* the entry that had these is replaced */
        step->why = "";
        if (!check_room(steps, beginning, err))
            return false;
        drop(&steps->beginning);
        steps->beginning = beginning;
    }
    steps->running = fl_json_key(fl_json_get(steps->used, name));
    return true;
}

void fl_step_leave(fl_steps *steps, fl_step_outcome outcome)
{
    count(steps, outcome);
    steps->running = NULL;
}

static fl_json *new_ending(const fl_steps *steps, fl_step_state state)
{
    return fl_step_entry(steps->running, state, fl_journal_find(steps->journal, steps->running));
}

/* Takes the entry over. */
static bool end_with(fl_steps *steps, fl_json *entry, fl_step_outcome outcome, fl_error *err)
{
    if (!steps->ended)
        steps->ended = fl_json_new_array();
    entry = fl_json_keep_if(entry, steps->ended);
    if (!check_room(steps, entry, err))
        return false;
    if (!fl_json_append(steps->ended, entry))
        return fl_no_memory(err);
    fl_step_leave(steps, outcome);
    return true;
}

static bool check_value(const fl_json *value, const fl_log *log, fl_error *err)
{
    char *text = fl_json_print(value);
    bool is_secret = false,
         ok = (text && (strlen(text) > FL_STEP_VALUE_LIMIT ||
                        fl_secrets_find_long(&log->secrets, text, &is_secret))) ||
              fl_no_memory(err);

    if (ok && strlen(text) > FL_STEP_VALUE_LIMIT)
        ok = fl_fail(err, FINLUA_ERR_SCRIPT, "it takes %zu bytes as JSON, and the limit is 4 KiB",
                     strlen(text));
    else if (ok && is_secret)
        ok = fl_fail(err, FINLUA_ERR_SCRIPT, "it holds a secret, and the journal is an annotation");
    free(text);
    return ok;
}

bool fl_step_succeed(fl_steps *steps, fl_json *value, const fl_log *log, fl_error *err)
{
    if (!fl_json_keep_if(value, check_value(value, log, err)))
        return false;
    fl_json *entry = new_ending(steps, FL_STEP_DONE);
    const bool ok = fl_json_add(entry, "value", value) &&
                    (!steps->went_by || fl_json_set_string(entry, "by", WENT_BY[steps->went_by])) &&
                    (!steps->saw_404 || fl_json_add(entry, "saw404", fl_json_new_bool(true))) &&
                    (steps->went_by != FL_BY_UID || sign(steps, entry));
    return end_with(steps, fl_json_keep_if(entry, ok), FL_STEP_IS_DONE, err);
}

bool fl_step_break(fl_steps *steps, const char *why, fl_error *err)
{
    fl_json *entry = new_ending(steps, FL_STEP_BROKEN);
    char cut[FL_STEP_WHY_LIMIT];
    fl_auto_buf printable = {0};

    fl_text_printable(&printable, why, strlen(why));
    fl_text_copy(cut, sizeof cut, fl_buf_text(&printable));
    return end_with(
        steps, fl_json_keep_if(entry, fl_json_set_string(entry, "why", cut) && sign(steps, entry)),
        FL_STEP_IS_BROKEN, err);
}

/* Saving */

bool fl_steps_are_unsaved(const fl_steps *steps)
{
    return steps && (steps->was_refused || steps->beginning || fl_json_first(steps->ended));
}

static void stop_waiting(fl_call *call)
{
    fl_steps *steps = FL_OWNER(call, fl_steps, call);

    fl_timer_stop(steps->clock, &steps->timer);
    steps->waiter = (fl_handler){0};
}

static void start_writing(fl_timer *timer)
{
    fl_steps *steps = FL_OWNER(timer, fl_steps, timer);

    steps->write(steps);
}

fl_call *fl_steps_save(fl_steps *steps, fl_handler handler)
{
    steps->call.cancel = stop_waiting;
    steps->waiter = handler;
    fl_timer_start(steps->clock, &steps->timer, 0, start_writing);
    return &steps->call;
}

/* Another engine's value stands, and so does a `--forget` that came while the step ran. */
static bool still_fits(const fl_json *ended, const fl_json *journal)
{
    const fl_json *now = fl_journal_find(journal, fl_json_get_string(ended, "name"));

    return !now || (fl_step_state_of(now) == FL_STEP_BEGUN &&
                    fl_json_get_int(now, "forgets") == fl_json_get_int(ended, "forgets"));
}

static bool has_text(const fl_json *journal, const char *text)
{
    fl_auto_json *parsed = text ? fl_json_parse(text, strlen(text), &(fl_error){0}) : NULL;

    return parsed && fl_json_equal(journal, parsed);
}

/* Reads the journal again, and puts in what is unsaved and still fits. */
static bool merge(fl_steps *steps, const fl_json *object, char annotation[FL_ANNOTATION_NAME_SIZE],
                  bool *is_stale, bool *has_changed, fl_error *err)
{
    fl_json *journal = steps->reread = read_journal(steps, object, annotation, err);
    bool ok = true;

    if (!journal)
        return false;
    *is_stale = !has_text(journal, steps->saved);
    *has_changed = false;
    fl_json_each (ended, steps->ended)
        if (still_fits(ended, journal))
            *has_changed = ok = ok && fl_journal_put(journal, fl_json_copy(ended));
    if (steps->beginning && !*is_stale)
        *has_changed = ok = ok && fl_journal_put(journal, fl_json_copy(steps->beginning));
    return ok || fl_no_memory(err);
}

fl_json *fl_steps_plan(fl_steps *steps, const fl_json *object, bool *is_stale, fl_error *err)
{
    char annotation[FL_ANNOTATION_NAME_SIZE];
    bool has_changed = steps->beginning || fl_json_first(steps->ended);

    drop(&steps->reread);
    drop_text(&steps->planned);
    *is_stale = false;
    if (!fl_journal_is(object, steps->names, steps->saved, annotation) &&
        !merge(steps, object, annotation, is_stale, &has_changed, err))
        return NULL;
    const fl_json *journal = steps->reread ? steps->reread : steps->journal;
    if (!has_changed)
        return fl_json_made((steps->planned = fl_json_print(journal)) ? fl_json_new_object() : NULL,
                            err);
    steps->planned = fl_journal_write(journal, object, annotation, err);
    return steps->planned ? fl_patch_annotation(object, annotation, steps->planned, err) : NULL;
}

bool fl_steps_are_on(const fl_steps *steps, const fl_json *object)
{
    char annotation[FL_ANNOTATION_NAME_SIZE];

    if (fl_journal_is(object, steps->names, steps->planned, annotation))
        return true;
    fl_auto_json *journal = fl_journal_read(object, steps->names, annotation, &(fl_error){0});
    return journal && has_text(journal, steps->planned);
}

void fl_steps_saved(fl_steps *steps)
{
    const fl_handler waiter = steps->waiter;

    if (steps->reread || !steps->planned) {
        drop(&steps->journal);
        steps->journal = fl_json_keep_if(steps->reread, steps->planned);
        steps->size = steps->journal ? fl_journal_size(steps->journal, steps->planned) : 0;
    }
    drop(&steps->ended);
    drop(&steps->beginning);
    free(steps->saved);
    steps->saved = steps->planned;
    steps->planned = NULL;
    steps->reread = NULL;
    steps->lacks_key = false;
    if (steps->journal)
        note_entries(steps->history, steps->journal);
    steps->waiter = (fl_handler){0};
    if (waiter.done)
        waiter.done(waiter.context, NULL, NULL);
}

void fl_steps_stop(fl_steps *steps)
{
    drop(&steps->journal);
    drop(&steps->reread);
    drop_text(&steps->saved);
    drop_text(&steps->planned);
    drop(&steps->beginning);
    drop(&steps->used);
    steps->running = NULL;
    steps->was_refused = false;
    steps->object = NULL;
}

void fl_steps_free(fl_steps *steps)
{
    fl_steps_stop(steps);
    drop(&steps->ended);
}

#include "core/records/journal.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "core/records/fields.h"
#include "object/meta.h"

enum {
    MOST_FORGETS = 1000000000,
    ANNOTATIONS_LIMIT = 256 << 10, /* the API server's, for all names and values together */

    /* Kept free for each step that has begun, so that it can always be marked as broken. */
    RESERVE = 2 * FL_STEP_WHY_LIMIT + 96
};

#define START_OVER "remove the annotation to run every step again"

static const char *const STATES[] = {"", "begun", "done", "broken", "forgotten"};

fl_step_state fl_step_state_of(const fl_json *entry)
{
    for (fl_step_state state = FL_STEP_BEGUN; state < FL_COUNT(STATES); state++)
        if (strcmp(fl_json_get_string(entry, "state"), STATES[state]) == 0)
            return state;
    return FL_STEP_ABSENT;
}

fl_json *fl_journal_find(const fl_json *journal, const char *step)
{
    const fl_json *steps = fl_json_get(journal, "steps");
    fl_json *last = fl_json_last(steps); /* nearly always that of the step that runs */

    return last && strcmp(fl_json_get_string(last, "name"), step) == 0
               ? last
               : fl_json_find(steps, "name", step);
}

/* Reading */

static bool check_entry(const fl_json *journal, const fl_json *entry, fl_error *err)
{
    const char *name = fl_json_get_string(entry, "name");
    const fl_json *value = fl_json_get(entry, "value"), *forgets = fl_json_get(entry, "forgets");
    const bool has_value =
        !fl_json_is_nil(value) && (!fl_json_is(value, FL_JSON_BOOL) || fl_json_is_true(value));
    int64_t count = 0;

    if (!*name || fl_journal_find(journal, name) != entry)
        return fl_bad_input(err, "a step has no name, or that of another");
    if (!fl_step_state_of(entry) || (fl_step_state_of(entry) == FL_STEP_DONE) != has_value)
        return fl_bad_input(err, "step \"%.128s\" has no state that fits its value", name);
    return !forgets || (fl_json_to_int(forgets, &count) && count >= 0 && count <= MOST_FORGETS) ||
           fl_bad_input(err, "step \"%.128s\" has a bad count of forgets", name);
}

static bool check_shape(const fl_json *journal, fl_error *err)
{
    if (fl_json_get_int(journal, "v") != FL_RECORD_VERSION ||
        !*fl_json_get_string(journal, "uid") || !*fl_json_get_string(journal, "key") ||
        !fl_json_is(fl_json_get(journal, "steps"), FL_JSON_ARRAY))
        return fl_bad_input(err, "it needs v, uid, key and steps");
    fl_json_each (entry, fl_json_get(journal, "steps"))
        if (!check_entry(journal, entry, err))
            return false;
    return true;
}

/* Leaves `*journal` NULL for one that belongs to another UID. */
static bool parse(fl_json **journal, const fl_json *annotation, const char *uid, fl_error *err)
{
    const char *name = fl_json_key(annotation), *text = fl_json_string(annotation);
    fl_json *parsed = fl_json_parse(text, strlen(text), err);
    const char *owner = fl_json_get_string(parsed, "uid");
    const bool is_foreign = *owner && strcmp(owner, uid) != 0;

    if (is_foreign || (!parsed && err->status == FINLUA_ERR_MEMORY)) {
        fl_json_free(parsed);
        return is_foreign;
    }
    if (fl_json_get_int(parsed, "v") > FL_RECORD_VERSION)
        fl_error_set(err, FINLUA_ERR_INPUT,
                     "the journal %s is of version %" PRId64 ": run the later finlua that wrote it",
                     name, fl_json_get_int(parsed, "v"));
    else if (strlen(text) > FL_JOURNAL_LIMIT)
        fl_error_set(err, FINLUA_ERR_INPUT,
                     "the journal %s is larger than 32 KiB: shorten it, or " START_OVER, name);
    else if (!parsed || !check_shape(parsed, err))
        fl_error_set(err, FINLUA_ERR_INPUT,
                     "the journal %s is damaged (%s): mend it, or " START_OVER, name, err->message);
    else
        *journal = parsed;
    return fl_json_keep_if(parsed, *journal) != NULL;
}

/* A name that the object has, so that the journal is found under whichever version serves it. */
static const char *choose_home(const fl_json *object, const fl_json *names,
                               char annotation[FL_ANNOTATION_NAME_SIZE], fl_error *err)
{
    const char *key = fl_json_string(fl_json_first(names));

    fl_json_each (name, names)
        if (fl_meta_has_finalizer(object, fl_json_string(name)) &&
            fl_annotation_name(annotation, FL_JOURNAL_PREFIX, fl_json_string(name)))
            return fl_json_string(name);
    if (fl_annotation_name(annotation, FL_JOURNAL_PREFIX, key))
        return key;
    fl_error_long_domain(err, FL_JOURNAL_PREFIX, key);
    return NULL;
}

static fl_json *new_journal(const char *uid, const char *key)
{
    fl_json *journal = fl_record_new();

    return fl_json_keep_if(journal, fl_json_set_string(journal, "uid", uid) &&
                                        fl_json_set_string(journal, "key", key) &&
                                        fl_json_ensure(journal, "steps", FL_JSON_ARRAY));
}

static bool set_names(fl_json *journal, const fl_json *names, const char *annotation)
{
    fl_json_remove(journal, "names");
    return (fl_json_count(names) == 1 && strcmp(annotation + strlen(FL_JOURNAL_PREFIX),
                                                fl_json_string(fl_json_first(names))) == 0) ||
           fl_json_add(journal, "names", fl_json_copy(names));
}

/* Whether the JSON text has that string. */
static bool has_string(const char *text, const char *string)
{
    for (const char *at = text; (at = strstr(at, string)); at++)
        if (at > text && at[-1] == '"' && at[strlen(string)] == '"')
            return true;
    return false;
}

static bool mentions(const fl_json *annotation, const fl_json *names)
{
    fl_json_each (name, fl_text_starts(fl_json_key(annotation), FL_JOURNAL_PREFIX) ? names : NULL)
        if (has_string(fl_json_string(annotation), fl_json_string(name)))
            return true;
    return false;
}

bool fl_journal_may_exist(const fl_json *object, const fl_json *names)
{
    fl_json_each (annotation, fl_meta_get(object, FL_META_annotations))
        if (mentions(annotation, names) ||
            (fl_text_starts(fl_json_key(annotation), FL_JOURNAL_PREFIX) &&
             fl_json_has_string(names, fl_json_key(annotation) + strlen(FL_JOURNAL_PREFIX))))
            return true;
    return false;
}

/* A journal under an alias that has been dropped still has the key among its `names`. */
static bool read_inherited(fl_json **journal, const fl_json *object, const fl_json *names,
                           char annotation[FL_ANNOTATION_NAME_SIZE], fl_error *err)
{
    fl_json_each (stored, fl_meta_get(object, FL_META_annotations)) {
        if (!mentions(stored, names))
            continue;
        if (!parse(journal, stored, fl_meta_string(object, FL_META_uid), err))
            return false;
        fl_text_copy(annotation, FL_ANNOTATION_NAME_SIZE, fl_json_key(stored));
        fl_json_each (name, names)
            if (fl_json_has_string(fl_json_get(*journal, "names"), fl_json_string(name)))
                return true;
        fl_json_free(*journal);
        *journal = NULL;
    }
    return true;
}

bool fl_journal_lacks_key(const fl_json *object, const char *annotation, const char *key)
{
    const fl_json *stored = fl_json_get(fl_meta_get(object, FL_META_annotations), annotation);

    return stored && strcmp(annotation + strlen(FL_JOURNAL_PREFIX), key) != 0 &&
           !has_string(fl_json_string(stored), key);
}

static const fl_json *stored_under(const fl_json *object, const fl_json *name,
                                   char annotation[FL_ANNOTATION_NAME_SIZE])
{
    return fl_annotation_name(annotation, FL_JOURNAL_PREFIX, fl_json_string(name))
               ? fl_json_get(fl_meta_get(object, FL_META_annotations), annotation)
               : NULL;
}

bool fl_journal_is(const fl_json *object, const fl_json *names, const char *text,
                   char annotation[FL_ANNOTATION_NAME_SIZE])
{
    fl_json_each (name, text ? names : NULL) {
        const fl_json *stored = stored_under(object, name, annotation);

        if (stored)
            return strcmp(fl_json_string(stored), text) == 0;
    }
    return false;
}

fl_json *fl_journal_read(const fl_json *object, const fl_json *names,
                         char annotation[FL_ANNOTATION_NAME_SIZE], fl_error *err)
{
    const char *uid = fl_meta_string(object, FL_META_uid);
    fl_json *journal = NULL;

    if (!*uid) {
        fl_error_set(err, FINLUA_ERR_INPUT, "steps need an object that has a metadata.uid");
        return NULL;
    }
    for (const fl_json *name = fl_json_first(names); name && !journal; name = fl_json_next(name)) {
        const fl_json *stored = stored_under(object, name, annotation);

        if (stored && !parse(&journal, stored, uid, err))
            return NULL;
    }
    if (!journal && !read_inherited(&journal, object, names, annotation, err))
        return NULL;
    if (!journal && !choose_home(object, names, annotation, err))
        return NULL;
    if (!journal)
        journal = new_journal(uid, fl_json_string(fl_json_first(names)));
    return fl_json_keep_if(journal,
                           (journal && set_names(journal, names, annotation)) || fl_no_memory(err));
}

/* Writing */

static size_t reserve_for(const fl_json *entry)
{
    return strcmp(fl_json_get_string(entry, "state"), STATES[FL_STEP_BEGUN]) == 0 ? RESERVE : 0;
}

size_t fl_journal_size(const fl_json *journal, const char *text)
{
    size_t size = strlen(text);

    fl_json_each (entry, fl_json_get(journal, "steps"))
        size += reserve_for(entry);
    return size;
}

static bool check_size(size_t size, fl_error *err)
{
    return size <= FL_JOURNAL_LIMIT ||
           fl_fail(err, FINLUA_ERR_SCRIPT,
                   "the journal would be larger than 32 KiB: use fewer steps, or smaller values");
}

char *fl_journal_write(const fl_json *journal, const fl_json *object, const char *annotation,
                       fl_error *err)
{
    char *text = fl_json_print(journal);

    if (!text)
        return fl_error_no_memory(err);
    const size_t size = fl_journal_size(journal, text);
    const bool has_begun = size > strlen(text);
    size_t others = strlen(annotation);

    fl_json_each (other, fl_meta_get(object, FL_META_annotations))
        if (strcmp(fl_json_key(other), annotation) != 0)
            others += strlen(fl_json_key(other)) + strlen(fl_json_string(other));
    if (check_size(size, err) &&
        (others + size + (has_begun ? FL_STEP_VALUE_LIMIT : 0) <= ANNOTATIONS_LIMIT ||
         fl_bad_input(err,
                      "the journal has no room: an object's annotations may take 256 KiB, and the "
                      "others take %zu; remove some",
                      others >> 10)))
        return text;
    free(text);
    return NULL;
}

fl_json *fl_step_entry(const char *step, fl_step_state state, const fl_json *earlier)
{
    const int64_t forgets = fl_json_get_int(earlier, "forgets") + (state == FL_STEP_FORGOTTEN);
    fl_json *entry = fl_json_new_object();

    return fl_json_keep_if(
        entry, fl_json_set_string(entry, "name", step) &&
                   fl_json_set_string(entry, "state", STATES[state]) &&
                   (!forgets || fl_json_add(entry, "forgets", fl_json_new_int(forgets))));
}

static bool replace(fl_json *journal, fl_json *old, fl_json *entry)
{
    fl_json *steps = fl_json_get(journal, "steps");

    if (!fl_json_insert(steps, old, entry))
        return false;
    fl_json_free(fl_json_detach(steps, old));
    return true;
}

bool fl_journal_put(fl_json *journal, fl_json *entry)
{
    return replace(journal, fl_journal_find(journal, fl_json_get_string(entry, "name")), entry);
}

bool fl_journal_add(fl_json *journal, size_t *size, const fl_json *entry, fl_error *err)
{
    fl_json *old = fl_journal_find(journal, fl_json_get_string(entry, "name"));
    const bool needs_comma = !old && fl_json_first(fl_json_get(journal, "steps"));
    fl_auto_buf comes = {0}, goes = {0};

    fl_json_write(&comes, entry, 0);
    if (old)
        fl_json_write(&goes, old, 0);
    if (!entry || comes.failed || goes.failed)
        return fl_no_memory(err);
    const size_t grown =
        *size + comes.size + reserve_for(entry) + needs_comma - goes.size - reserve_for(old);
    if (!check_size(grown, err) ||
        !(replace(journal, old, fl_json_copy(entry)) || fl_no_memory(err)))
        return false;
    *size = grown;
    return true;
}

bool fl_journal_forget(fl_json *journal, const char *step)
{
    return fl_journal_put(journal,
                          fl_step_entry(step, FL_STEP_FORGOTTEN, fl_journal_find(journal, step)));
}

/* Removing */

static bool any_stays(const fl_json *object, const fl_json *candidates, const fl_json *going)
{
    fl_json_each (name, candidates)
        if (fl_meta_has_finalizer(object, fl_json_string(name)) &&
            !fl_json_has_string(going, fl_json_string(name)))
            return true;
    return false;
}

bool fl_journal_goes_with(const fl_json *annotation, const fl_json *object, const fl_json *names,
                          const fl_json *heirs)
{
    if (!fl_text_starts(fl_json_key(annotation), FL_JOURNAL_PREFIX))
        return false;
    const char *home = fl_json_key(annotation) + strlen(FL_JOURNAL_PREFIX);
    const char *text = fl_json_string(annotation);
    fl_json *journal = fl_json_parse(text, strlen(text), &(fl_error){0});
    bool is_theirs = fl_json_has_string(names, home);
    const bool stays = (!is_theirs && fl_meta_has_finalizer(object, home)) ||
                       any_stays(object, fl_json_get(journal, "names"), names) ||
                       any_stays(object, heirs, names);

    fl_json_each (name, fl_json_get(journal, "names"))
        is_theirs = is_theirs || fl_json_has_string(names, fl_json_string(name));
    fl_json_free(journal);
    return is_theirs && !stays;
}

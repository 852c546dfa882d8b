#include "object/names.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define NAME_RULE "1 to 63 of A-Z a-z 0-9 . _ -, with a letter or digit at both ends"

static const char *const OWN_BARE_KEYS[] = {"orphan", "foregroundDeletion", "kubernetes", NULL};

/* Made of `ends` and `inner` characters, and starting and ending in `ends`. */
static bool is_word(const char *text, size_t size, const char *ends, const char *inner)
{
    for (size_t i = 0; i < size; i++)
        if (!strchr(ends, text[i]) && (i == 0 || i == size - 1 || !strchr(inner, text[i])))
            return false;
    return size > 0;
}

static bool is_name(const char *text)
{
    return strlen(text) <= 63 && is_word(text, strlen(text), FL_ALNUM, "._-");
}

static bool is_domain(const char *text, const char *end)
{
    if (end - text > 253)
        return false;
    for (;;) {
        const size_t size = strcspn(text, "./");

        if (!is_word(text, size, FL_LOWER FL_DIGITS, "-"))
            return false;
        if (text + size == end)
            return true;
        text += size + 1;
    }
}

static bool check_qualified(const char *what, const char *key, fl_error *err)
{
    const char *slash = strchr(key, '/');

    if (slash && !is_domain(key, slash))
        return fl_bad_input(err,
                            "%s \"%s\": the part before the slash must be a lowercase DNS name of "
                            "at most 253 characters",
                            what, key);
    if (!is_name(slash ? slash + 1 : key))
        return fl_bad_input(err, "%s \"%s\": the name must be " NAME_RULE, what, key);
    return true;
}

bool fl_check_label_key(const char *key, fl_error *err)
{
    return check_qualified("label", key, err);
}

bool fl_check_label_value(const char *value, fl_error *err)
{
    return !*value || is_name(value) ||
           fl_bad_input(err, "label value \"%s\" must be empty, or " NAME_RULE, value);
}

bool fl_check_namespace(const char *name, fl_error *err)
{
    return (strlen(name) <= 63 && is_word(name, strlen(name), FL_LOWER FL_DIGITS, "-")) ||
           fl_bad_input(err,
                        "namespace \"%s\" must be 1 to 63 of a-z 0-9 -, with a letter or digit at "
                        "both ends",
                        name);
}

bool fl_check_object_name(const char *name, fl_error *err)
{
    return (!strchr(name, '/') && is_domain(name, name + strlen(name))) ||
           fl_bad_input(err,
                        "the name \"%s\" must be at most 253 of a-z 0-9 - and dots, with a letter "
                        "or digit at both ends of each part",
                        name);
}

bool fl_check_finalizer_alias(const char *key, fl_error *err)
{
    static const char *const controllers[] = {"batch.kubernetes.io/job-tracking",
                                              "service.kubernetes.io/load-balancer-cleanup",
                                              "networking.k8s.io/service-cidr-finalizer",
                                              "resource.kubernetes.io/delete-protection", NULL};

    if (fl_text_among(key, OWN_BARE_KEYS) || fl_text_among(key, controllers) ||
        fl_text_starts(key, "kubernetes.io/"))
        return fl_bad_input(err, "key \"%s\" belongs to Kubernetes; use a domain of your own", key);
    return check_qualified("key", key, err);
}

bool fl_check_finalizer_key(const char *key, fl_error *err)
{
    if (!strchr(key, '/') && !fl_text_among(key, OWN_BARE_KEYS))
        return fl_bad_input(err, "key \"%s\" must be domain/name, such as \"example.com/cleanup\"",
                            key);
    return fl_check_finalizer_alias(key, err);
}

bool fl_check_names(const fl_json *list, const char *what, const char *example,
                    bool (*check)(const char *name, fl_error *err), fl_error *err)
{
    if (!fl_json_is(list, FL_JSON_ARRAY) || !fl_json_first(list))
        return fl_bad_input(err, "%s must be a list of names that is not empty, such as { \"%s\" }",
                            what, example);
    fl_json_each (name, list) {
        if (!fl_json_is(name, FL_JSON_STRING))
            return fl_bad_input(err, "each of %s must be a string", what);
        if (!check(fl_json_string(name), err))
            return false;
    }
    return true;
}

bool fl_check_path_segment(const char *what, const char *text, fl_error *err)
{
    if (!fl_text_given(text))
        return fl_bad_input(err, "%s is required", what);
    if (strcmp(text, ".") == 0 || strcmp(text, "..") == 0)
        return fl_bad_input(err, "%s may not be \"%s\"", what, text);
    if (strpbrk(text, "/%"))
        return fl_bad_input(err, "%s \"%s\" may not contain / or %%", what, text);
    return fl_utf8_valid(text, strlen(text)) ||
           fl_bad_input(err, "%s must be UTF-8 text without NUL", what);
}

void fl_error_long_domain(fl_error *err, const char *prefix, const char *key)
{
    fl_error_set(err, FINLUA_ERR_INPUT,
                 "the key \"%s\" needs a domain of at most %zu characters, to go after \"%s\"", key,
                 253 - strlen(prefix), prefix);
}

bool fl_annotation_name(char name[FL_ANNOTATION_NAME_SIZE], const char *prefix, const char *key)
{
    const size_t domain = strcspn(key, "/");

    snprintf(name, FL_ANNOTATION_NAME_SIZE, "%s%s", prefix, key);
    return key[domain] && domain + strlen(prefix) <= 253;
}

/* The records about a ConfigMap of scripts. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/map.h"
#include "base/text.h"
#include "core/records.h"
#include "core/records/fields.h"
#include "object/meta.h"

enum { HASH_SIZE = 17, COPY_NAME_SIZE = 32, LONGEST_NAME = 253 };

static const char *write_hash(char text[HASH_SIZE], uint64_t hash)
{
    snprintf(text, HASH_SIZE, "%016" PRIx64, hash);
    return text;
}

static const fl_record_field SERVES[] = {
    {"keys", FL_RECORD_MAP, FL_READS_EMPTY}, {"lost", FL_RECORD_MAP, FL_LEFT_OUT}, {0}};

static const fl_record_field KEY[] = {{"names", FL_RECORD_TEXTS, FL_LEFT_OUT},
                                      {"resources", FL_RECORD_TEXTS, FL_LEFT_OUT},
                                      {"protects", FL_RECORD_TEXTS, FL_LEFT_OUT},
                                      {0}};

fl_json *fl_serves_new(const fl_json *configmap, uint64_t content, const char *problem)
{
    fl_json *serves = fl_record_new();
    char hash[HASH_SIZE];
    const bool ok = fl_json_set_string(serves, "uid", fl_meta_string(configmap, FL_META_uid)) &&
                    fl_json_set_string(serves, "content", write_hash(hash, content)) &&
                    (!problem || fl_json_set_string(serves, "problem", problem)) &&
                    fl_json_ensure(serves, "keys", FL_JSON_OBJECT);
    return fl_json_keep_if(serves, ok);
}

bool fl_serves_add_key(fl_json *serves, const fl_finalizer *finalizer)
{
    fl_json *key = fl_json_ensure(fl_json_get(serves, "keys"), finalizer->key, FL_JSON_OBJECT);

    return fl_json_add(key, "names", fl_json_copy(finalizer->names)) &&
           fl_json_add(key, "resources", fl_json_copy(finalizer->resources)) &&
           (!finalizer->protects ||
            fl_json_add(key, "protects", fl_json_copy(finalizer->protects)));
}

fl_json *fl_serves_read(const fl_json *configmap)
{
    const fl_json *annotations = fl_meta_get(configmap, FL_META_annotations);
    fl_json *serves =
        fl_record_parse(fl_json_get_string(annotations, FL_SERVES_RECORD), SERVES, &(fl_error){0});
    fl_json *keys = fl_json_get(serves, "keys");

    fl_json_each (key, keys) {
        fl_record_check_fields(key, KEY);
        if (!fl_json_first(fl_json_get(key, "names")))
            fl_json_free(fl_json_detach(keys, key));
    }
    return fl_json_keep_if(serves, fl_record_belongs_to(serves, configmap));
}

static uint64_t hash_scripts(const fl_json *scripts)
{
    uint64_t hash = 0;

    fl_json_each (script, scripts)
        fl_json_each (file, script)
            hash += fl_hash_bytes(fl_hash(fl_json_key(script)) ^ 3 * fl_hash(fl_json_key(file)),
                                  fl_json_string(file), strlen(fl_json_string(file)) + 1);
    return hash;
}

bool fl_serves_set_served(fl_json *serves, const fl_json *scripts)
{
    char hash[HASH_SIZE];

    return fl_json_set_string(serves, "served", write_hash(hash, hash_scripts(scripts)));
}

/* Settings */

fl_json *fl_settings_new(fl_json *set, fl_json *secrets)
{
    fl_json *settings = fl_record_new();
    const bool has_set = fl_json_add(settings, "set", set);

    return fl_json_keep_if(settings, fl_json_add(settings, "secrets", secrets) && has_set);
}

static bool is_name(const char *text, const char *letters)
{
    return *text && strlen(text) <= LONGEST_NAME && !text[strspn(text, letters)];
}

static bool check_setting(const fl_json *setting, bool is_secret, fl_error *err)
{
    const char *name = fl_json_key(setting);

    if (!*name || strchr(name, '\n'))
        return fl_bad_input(err, "a setting needs a name of one line");
    if (!is_secret)
        return fl_json_is(setting, FL_JSON_STRING) ||
               fl_bad_input(err, "the value of \"%s\" must be a string", name);
    return (is_name(fl_json_get_string(setting, "secret"), FL_ALNUM "-.") &&
            is_name(fl_json_get_string(setting, "key"), FL_ALNUM "-._")) ||
           fl_bad_input(err, "\"%s\" needs the name of a `secret`, and its `key`", name);
}

fl_json *fl_settings_read(const fl_json *configmap, fl_error *err)
{
    static const char *const fields[] = {"v", "set", "secrets", NULL};
    const char *given = fl_json_get_optional(fl_json_get(configmap, "data"), FL_SETTINGS_ENTRY);
    fl_json *settings = fl_record_parse(given ? given : "{\"v\":1}", &(fl_record_field){0}, err);
    bool ok = settings &&
              (fl_json_get_int(settings, "v") == FL_RECORD_VERSION ||
               fl_bad_input(err, "its version is not 1: run the finlua that wrote it")) &&
              fl_json_check_keys(settings, "field", fields, err) &&
              fl_json_check_types(settings, FL_JSON_OBJECT, fields + 1, err);

    fl_json_each (setting, fl_json_get(settings, "set"))
        ok = ok && check_setting(setting, false, err);
    fl_json_each (setting, fl_json_get(settings, "secrets"))
        ok = ok && check_setting(setting, true, err);
    return fl_json_keep_if(settings, ok || fl_fail_in(err, FL_SETTINGS_ENTRY));
}

/* Copies. The entry "index" is {uid, served, revision, scripts}, and gives for each file the name
 * of the entry of `binaryData` that has its text. So a module that many scripts share is stored
 * once. */

static const fl_record_field INDEX[] = {{"scripts", FL_RECORD_MAP, FL_READS_EMPTY}, {0}};

static const char *copy_name(char name[COPY_NAME_SIZE], const fl_json *configmap)
{
    snprintf(name, COPY_NAME_SIZE, "finlua-served-%016" PRIx64,
             fl_hash(fl_meta_string(configmap, FL_META_uid)));
    return name;
}

static bool add_text(fl_json *copy, fl_json *files, const fl_json *file)
{
    fl_auto_buf bytes = {0}, encoded = {0};
    char hash[HASH_SIZE];

    write_hash(hash, fl_hash(fl_json_string(file)));
    fl_json_unpack(&bytes, fl_json_string(file));
    fl_base64_encode(&encoded, fl_buf_text(&bytes), bytes.size);
    return !bytes.failed && !encoded.failed && fl_json_set_string(files, fl_json_key(file), hash) &&
           fl_json_set_string(fl_json_ensure(copy, "binaryData", FL_JSON_OBJECT), hash,
                              fl_buf_text(&encoded));
}

static fl_json *new_owner_reference(const fl_json *configmap)
{
    const fl_json *metadata = fl_json_get(configmap, "metadata");
    fl_json *owner = fl_json_new_object();

    return fl_json_keep_if(owner, fl_json_set_string(owner, "apiVersion", "v1") &&
                                      fl_json_set_string(owner, "kind", "ConfigMap") &&
                                      fl_json_copy_member(owner, metadata, "name") &&
                                      fl_json_copy_member(owner, metadata, "uid"));
}

fl_json *fl_copy_new(const fl_json *configmap, const fl_json *scripts)
{
    fl_json *copy = fl_json_new_object(), *index = fl_record_new();
    fl_json *metadata = fl_json_ensure(copy, "metadata", FL_JSON_OBJECT);
    char name[COPY_NAME_SIZE];
    bool ok = fl_json_set_string(copy, "apiVersion", "v1") &&
              fl_json_set_string(copy, "kind", "ConfigMap") &&
              fl_json_set_string(metadata, "name", copy_name(name, configmap)) &&
              fl_json_set_string(fl_json_ensure(metadata, "labels", FL_JSON_OBJECT), FL_COPY_LABEL,
                                 "true") &&
              fl_json_append(fl_json_ensure(metadata, "ownerReferences", FL_JSON_ARRAY),
                             new_owner_reference(configmap)) &&
              fl_json_set_string(index, "uid", fl_meta_string(configmap, FL_META_uid)) &&
              fl_json_set(index, "revision", fl_json_new_int(fl_copy_revision_now(configmap))) &&
              fl_serves_set_served(index, scripts);

    fl_json_each (script, scripts) {
        fl_json *files = fl_json_ensure(fl_json_ensure(index, "scripts", FL_JSON_OBJECT),
                                        fl_json_key(script), FL_JSON_OBJECT);

        fl_json_each (file, script)
            ok = ok && add_text(copy, files, file);
    }
    return fl_json_keep_if(
        copy, fl_record_store(fl_json_ensure(copy, "data", FL_JSON_OBJECT), "index", index) && ok);
}

const fl_json *fl_copy_find(const fl_json *copies, const fl_json *configmap)
{
    char name[COPY_NAME_SIZE];

    copy_name(name, configmap);
    fl_json_each (copy, copies)
        if (strcmp(fl_meta_string(copy, FL_META_name), name) == 0)
            return copy;
    return NULL;
}

static fl_json *read_index(const fl_json *copy)
{
    fl_json *index = fl_record_parse(fl_json_get_string(fl_json_get(copy, "data"), "index"), INDEX,
                                     &(fl_error){0});

    return fl_json_keep_if(index, fl_json_get_int(index, "v") == FL_RECORD_VERSION);
}

bool fl_copy_is_of(const fl_json *copy, const fl_json *serves)
{
    fl_auto_json *index = read_index(copy);

    return index && fl_json_equal(fl_json_get(index, "served"), fl_json_get(serves, "served"));
}

int64_t fl_copy_revision(const fl_json *copy)
{
    fl_auto_json *index = read_index(copy);

    return fl_json_get_int(index, "revision");
}

int64_t fl_copy_revision_now(const fl_json *configmap)
{
    return fl_meta_version(configmap);
}

bool fl_copy_read(const fl_json *copy, const char *prefix, fl_json *scripts)
{
    fl_auto_json *index = read_index(copy);
    fl_json *own = fl_json_get(index, "scripts");
    char hash[HASH_SIZE];
    bool ok = true;

    fl_json_each (script, own) {
        fl_json_each (file, fl_json_is(script, FL_JSON_OBJECT) ? script : NULL) {
            fl_auto_buf bytes = {0}, packed = {0};

            fl_base64_decode(
                &bytes, fl_json_get_string(fl_json_get(copy, "binaryData"), fl_json_string(file)));
            fl_json_pack(&packed, fl_buf_text(&bytes), bytes.size);
            ok = ok && !bytes.failed && !packed.failed &&
                 fl_json_set_string(script, fl_json_key(file), fl_buf_text(&packed));
        }
    }
    const bool is_whole =
        ok && strcmp(fl_json_get_string(index, "served"), write_hash(hash, hash_scripts(own))) == 0;
    fl_json_each (script, is_whole ? own : NULL)
        ok = ok && (!fl_text_starts(fl_json_key(script), prefix) ||
                    fl_json_set(scripts, fl_json_key(script), fl_json_copy(script)));
    return ok;
}

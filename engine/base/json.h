/* JSON values, exact where bare cJSON is not. Only base includes cJSON.
 *
 * - A number keeps its text, so no integer passes through a double.
 * - Strings and keys are C strings in which U+0000 is the two bytes C0 80 ("packed"). Valid UTF-8
 *   never holds those.
 * - Finding a key takes constant time. Finding an item of a list does not.
 * - Readers take NULL, and a value of the wrong type, as absent, so look-ups chain.
 * - Constructors return NULL when out of memory. Calls that take a value over accept that NULL,
 *   and free the value when they fail, so building chains too.
 */
#ifndef FL_BASE_JSON_H
#define FL_BASE_JSON_H

#include "base/buf.h"

/* The API server takes 10,000, and then wraps that in lists, events and managedFields. */
enum { FL_JSON_DEPTH_LIMIT = 10100 };
#define FL_JSON_TOO_DEEP "is nested more than 10,100 deep"

#define FL_PACKED_NUL "\xC0\x80"

typedef struct cJSON fl_json;

typedef enum fl_json_type {
    FL_JSON_ABSENT,
    FL_JSON_NULL,
    FL_JSON_BOOL,
    FL_JSON_NUMBER,
    FL_JSON_STRING,
    FL_JSON_ARRAY,
    FL_JSON_OBJECT
} fl_json_type;

/* Reading */

fl_json_type fl_json_type_of(const fl_json *value);
bool fl_json_is(const fl_json *value, fl_json_type type);

/* An array, or an empty map, which is how Lua writes an empty array. */
bool fl_json_is_list(const fl_json *value);

/* Absent or null. */
bool fl_json_is_nil(const fl_json *value);

/* Such as "a string", for messages. */
const char *fl_json_type_name(fl_json_type type);
const char *fl_json_describe(const fl_json *value);

fl_json *fl_json_get(const fl_json *object, const char *key);

fl_json *fl_json_first(const fl_json *container);
fl_json *fl_json_last(const fl_json *container);
fl_json *fl_json_next(const fl_json *item);
const char *fl_json_key(const fl_json *member);
size_t fl_json_count(const fl_json *container);

/* The body may remove `item`, and no other. */
#define fl_json_each(item, container)                                                              \
    for (fl_json * (item) = fl_json_first(container), *item##_next = fl_json_next(item); (item);   \
         (item) = item##_next, item##_next = fl_json_next(item))

/* "" for anything but a string. */
const char *fl_json_string(const fl_json *value);
const char *fl_json_get_string(const fl_json *object, const char *key);
bool fl_json_is_true(const fl_json *value);

/* As fl_json_get_string, but NULL if there is no such member. */
const char *fl_json_get_optional(const fl_json *object, const char *key);

/* True for a number written as an integer that fits. */
bool fl_json_to_int(const fl_json *value, int64_t *out);
bool fl_json_to_double(const fl_json *value, double *out);
int64_t fl_json_get_int(const fl_json *object, const char *key);

/* Whether an array holds the string. */
bool fl_json_has_string(const fl_json *array, const char *text);

/* The first item of an array whose member `key` is the string `text`. */
fl_json *fl_json_find(const fl_json *array, const char *key, const char *text);

/* A map with a member for each string of a list or, with `key`, for that member of each item: a
 * copy of the first item that has it. For many look-ups in one list. */
fl_json *fl_json_index(const fl_json *array, const char *key);

/* How deep its lists and maps go. Adds to `*weight` its text, and 64 for each value. */
int fl_json_measure(const fl_json *value, size_t *weight);

/* Key order does not count; numbers are compared by value. */
bool fl_json_equal(const fl_json *a, const fl_json *b);

/* The first key that a NULL-terminated list lacks is an "unknown WHAT" error. */
bool fl_json_check_keys(const fl_json *object, const char *what, const char *const *known,
                        fl_error *err);

/* Each member that a NULL-terminated list names must be absent, null or of that type. */
bool fl_json_check_types(const fl_json *object, fl_json_type type, const char *const *keys,
                         fl_error *err);

/* Building */

fl_json *fl_json_new_null(void);
fl_json *fl_json_new_bool(bool value);
fl_json *fl_json_new_int(int64_t value);
fl_json *fl_json_new_double(double finite);
fl_json *fl_json_new_string(const char *packed);
fl_json *fl_json_new_array(void);
fl_json *fl_json_new_object(void);
fl_json *fl_json_new_empty(fl_json_type type); /* "", 0, false, [], {} or null */
fl_json *fl_json_copy(const fl_json *value);
void fl_json_free(fl_json *value);

/* As fl_auto_buf, for a local pointer to a value. */
#define fl_auto_json __attribute__((cleanup(fl_json_free_at))) fl_json
static inline void fl_json_free_at(fl_json **value)
{
    fl_json_free(*value);
}

/* A string from valid UTF-8 that may hold NUL. */
fl_json *fl_json_new_text(const char *bytes, size_t size);
fl_json *fl_json_new_base64(const char *bytes, size_t size);
void fl_json_pack(fl_buf *out, const char *bytes, size_t size);
void fl_json_unpack(fl_buf *out, const char *packed);

bool fl_json_append(fl_json *array, fl_json *value);

/* Adds a member whose key is known to be new. */
bool fl_json_add(fl_json *object, const char *key, fl_json *value);

/* Adds a member, or replaces it in its place. */
bool fl_json_set(fl_json *object, const char *key, fl_json *value);
bool fl_json_set_string(fl_json *object, const char *key, const char *packed);

/* Adds 1 to a count, which starts at 0. */
bool fl_json_increase(fl_json *object, const char *key);

/* Gives `object` a copy of the member of `from`, or removes it if `from` has none. */
bool fl_json_copy_member(fl_json *object, const fl_json *from, const char *key);

/* The member, made an empty array or object first unless it is one. */
fl_json *fl_json_ensure(fl_json *object, const char *key, fl_json_type type);

/* Puts the value before `item`, or at the end if that is NULL. */
bool fl_json_insert(fl_json *array, fl_json *item, fl_json *value);

/* Takes an item out and hands it over. NULL gives NULL. */
fl_json *fl_json_detach(fl_json *container, fl_json *item);
void fl_json_remove(fl_json *object, const char *key);

/* Exchanges the contents of two containers of one type. */
void fl_json_swap_items(fl_json *a, fl_json *b);

/* Sorts an object's members by key. */
bool fl_json_sort(fl_json *object);

/* The value if `ok`; else frees it and gives NULL. Ends a chain of building calls. */
fl_json *fl_json_keep_if(fl_json *value, bool ok);

/* The value, or if that is NULL the error of no memory. */
fl_json *fl_json_made(fl_json *value, fl_error *err);

/* A member of a map. A text or a copy of NULL is left out; a value is taken over. */
typedef struct fl_member {
    const char *key, *text;
    const fl_json *original;
    fl_json *value;
    bool has_value;
} fl_member;

#define FL_TEXT(name, packed) ((fl_member){(name), .text = (packed)})
#define FL_COPY(name, json) ((fl_member){(name), .original = (json)})
#define FL_VALUE(name, json) ((fl_member){(name), .value = (json), .has_value = true})
#define FL_INT(name, number) FL_VALUE(name, fl_json_new_int((int64_t)(number)))
#define FL_FLAG(name, flag) FL_VALUE(name, fl_json_new_bool(flag))
#define FL_MAP(name, ...) FL_VALUE(name, fl_json_map(__VA_ARGS__))

/* A new map with these members. */
#define fl_json_map(...) fl_json_new_map((const fl_member[]){__VA_ARGS__, {0}})
fl_json *fl_json_new_map(const fl_member *members);

/* Text */

/* Strict: one value in valid UTF-8, and nothing after it. Errors start with "line N". */
fl_json *fl_json_parse(const char *text, size_t size, fl_error *err);

/* The API server stores some JSON unread, and one such object must not spoil a list. So here a byte
 * that is not UTF-8 is U+FFFD, as in Go. Unless `problem` is NULL, an item of a member's list that
 * cannot be read is null, and sets `*problem`. */
fl_json *fl_json_parse_reply(const char *text, size_t size, const char **problem, fl_error *err);

/* Reads the value that starts at `*offset`, and moves that past it and any white space. */
fl_json *fl_json_parse_next(const char *text, size_t size, size_t *offset, fl_error *err);

/* Bytes that are not UTF-8 are written as U+FFFD, and what would steer a terminal is escaped. An
 * `indent` of 0 gives one line. */
void fl_json_write(fl_buf *out, const fl_json *value, int indent);

/* Stands for a value that is already written, in a tree that will only be written too. */
fl_json *fl_json_new_written(const char *text, size_t size);

/* One line, for the caller to free. */
char *fl_json_print(const fl_json *value);

#endif

/* JSON values to Lua and back, exactly.
 *
 * null is `finlua.null`. A list carries a metatable that marks it, so [] and {} stay apart; an
 * unmarked table is a list if its keys are 1 to n, and otherwise a map. Tables are read raw, and
 * maps are written with their keys sorted.
 */
#ifndef FL_SCRIPT_VALUE_H
#define FL_SCRIPT_VALUE_H

#include <lua.h>

#include "base/json.h"

/* What one value may hold on its way to JSON. */
enum { FL_VALUE_COUNT_LIMIT = 2000000, FL_VALUE_TEXT_LIMIT = 64 << 20 };

typedef enum fl_shared {
    FL_NULL,             /* finlua.null */
    FL_ARRAY_METATABLE,  /* any metatable with a true `__array` marks a list */
    FL_OBJECT_METATABLE, /* the bindings give it its methods */
    FL_SHARED_COUNT
} fl_shared;

/* Its address is a key in a map's metatable, for a table of members that the map lacks raw and is
 * taken to have. Keep that metatable from scripts. */
extern const char FL_VALUE_HIDDEN;

/* Once for each state. May throw. */
void fl_value_open(lua_State *L);
void fl_value_push_shared(lua_State *L, fl_shared which);

/* Never throws. The error names the path to what JSON cannot hold, starting with `name`. */
fl_json *fl_value_to_json(lua_State *L, int index, const char *name, fl_error *err);

/* The same, and then fl_json_write, in less time and memory. */
bool fl_value_write(lua_State *L, int index, const char *name, fl_buf *out, int indent,
                    fl_error *err);

/* True only if the top of the stack would convert to this value. It allocates nothing, and says
 * false where only a conversion could tell. */
bool fl_value_is_still(lua_State *L, const fl_json *value);

/* These may throw, so the value must belong to something that outlives the call: see fl_box. */
void fl_value_push(lua_State *L, const fl_json *value);
void fl_value_mark_list(lua_State *L); /* the table on top of the stack */
void fl_value_push_object(lua_State *L, const fl_json *object);

/* C memory that Lua owns, so that nothing leaks when a call throws. */
typedef struct fl_box {
    fl_json *json;
    fl_buf buf;
} fl_box;

/* Pushes an empty one, which lasts until the C function returns or throws. Leave it in its place
 * on the stack. May throw. */
fl_box *fl_box_new(lua_State *L);

#endif

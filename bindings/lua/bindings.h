/* What Lua sees. The C here is a small `native` table that scripts never get; the modules in
 * finlua/ are built on it and compiled into the library. Every function throws. */
#ifndef FL_BINDINGS_LUA_BINDINGS_H
#define FL_BINDINGS_LUA_BINDINGS_H

#include <lauxlib.h>

#include "script/platform.h"
#include "script/value.h"

/* Pushes a cluster for finlua.kube, whose store the caller then sets and Lua owns. */
fl_store **fl_cluster_new(lua_State *L);
fl_store **fl_cluster_check(lua_State *L, int index);

/* For the files of this folder, and the program's natives */

typedef struct fl_embedded {
    const char *name; /* NULL ends the list */
    const unsigned char *text;
    size_t size;
} fl_embedded;

/* Generated from finlua/ and the ready-made scripts. */
extern const fl_embedded fl_embedded_modules[];

/* Lets `require` find the modules. Each gets the native table, which is on top of the stack. */
void fl_preload(lua_State *L, const fl_embedded *modules);

/* Returns a table of their texts by name. */
int fl_return_embedded(lua_State *L, const fl_embedded *list);

/* A function that takes and gives JSON. Lua gets nil for null. NULL raises the error, which is at
 * first that of no memory. */
typedef struct fl_json_call {
    const fl_json *arguments[3];
    fl_error error;
} fl_json_call;

/* One member of the native table. It has one of the fields after its name. */
typedef struct fl_native {
    const char *name; /* NULL ends a list */
    lua_CFunction plain;
    lua_CFunction waiting; /* see fl_set_waiting_functions */
    fl_json *(*on_json)(fl_json_call *call);
    void (*on_text)(fl_buf *out, const char *bytes, size_t size);
    const char *text;
} fl_native;

/* One list for each file. */
extern const fl_native fl_batch_natives[], fl_record_natives[], fl_release_natives[],
    fl_claim_natives[], fl_connections_natives[], fl_crypto_natives[], fl_functions_natives[],
    fl_http_natives[], fl_identity_natives[], fl_informer_natives[], fl_json_natives[],
    fl_kube_natives[], fl_redis_natives[], fl_registry_natives[], fl_schema_natives[],
    fl_steps_natives[], fl_sweep_natives[], fl_time_natives[], fl_xml_natives[];

/* Each adds to the native table, which is on top of the stack. */
void fl_add_natives(lua_State *L, const fl_native *natives);
void fl_bind_command(lua_State *L);
void fl_bind_log(lua_State *L);
void fl_bind_object(lua_State *L);

int fl_print(lua_State *L);

/* Each declares `err` for the expression. Unless that holds, it raises or returns the failure. */
#define FL_OR_RAISE(L, expression)                                                                 \
    FL_UNLESS(expression, fl_raise_error(L, &err), __builtin_unreachable())
#define FL_OR_FAIL(L, expression) FL_UNLESS(expression, return fl_return_failure(L, &err, NULL))
#define FL_UNLESS(expression, ...)                                                                 \
    do {                                                                                           \
        fl_error err;                                                                              \
        if (!(expression))                                                                         \
            __VA_ARGS__;                                                                           \
    } while (0)

/* The value as JSON in a new box; raises if it cannot be. */
fl_box *fl_check_json(lua_State *L, int index, const char *name);

/* A string argument that holds no NUL. */
const char *fl_check_text(lua_State *L, int index, const char *what);
#define fl_optional_text(L, index, what)                                                           \
    (lua_isnoneornil(L, index) ? NULL : fl_check_text(L, index, what))

/* Sets a member of the table on top of the stack to what lua_pushTYPE makes of the arguments. */
#define fl_set_field(L, name, type, ...) (lua_push##type(L, __VA_ARGS__), lua_setfield(L, -2, name))

/* A raw member of the table at `index`, which keeps it alive: NULL or 0 if it is absent. */
const char *fl_field_text(lua_State *L, int index, const char *name);
lua_Number fl_field_number(lua_State *L, int index, const char *name);
bool fl_field_flag(lua_State *L, int index, const char *name);
fl_tls fl_field_tls(lua_State *L, int index);

/* For a handler's `done`, with the operation as its context. */
void fl_keep_answer(void *operation, const fl_error *err, fl_json *answer);

/* Each for fl_operation_await. One returns that answer, or nil and a failure; the other returns
 * nothing. */
int fl_return_answer(lua_State *L, int status, lua_KContext index);
int fl_return_nothing(lua_State *L, int status, lua_KContext index);

/* Returns the value, which a box holds; or for NULL raises the error. */
int fl_return_json(lua_State *L, const fl_json *value, const fl_error *err);

/* Returns the text of a box, or raises if there was no memory for it. */
int fl_return_text(lua_State *L, const fl_buf *text);

/* Comes before whatever is not a read. In a dry run it ends the attempt, past any pcall. */
void fl_end_dry_run(lua_State *L, const char *doing);

/* Returns nil and a table with the error's message, code, reason and cause, and the Status. */
int fl_return_failure(lua_State *L, const fl_error *err, const fl_json *status);

/* Returns whether all went well, and else the message. The macro declares `err` for `ok`. */
int fl_return_status(lua_State *L, bool ok, const fl_error *err);
#define FL_RETURN_STATUS(L, ok)                                                                    \
    fl_error err;                                                                                  \
    return fl_return_status(L, ok, &err)

/* Reads the arguments (cluster, request) that requests and informers share; the body stays NULL. */
fl_store *const *fl_check_request(lua_State *L, fl_request *request);

#endif

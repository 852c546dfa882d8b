/* The platform: what the Lua modules stand on. A state is either a script's sandbox, where waiting
 * suspends the attempt, or somebody's own Lua program, where waiting turns the loop.
 *
 * Functions marked "throws" may longjmp: hold no C resource across them.
 */
#ifndef FL_SCRIPT_PLATFORM_H
#define FL_SCRIPT_PLATFORM_H

#include <lua.h>

#include "base/list.h"
#include "script/services.h"

typedef struct fl_operation fl_operation;
struct luaL_Reg;

/* One stretch of Lua and what it has started: an attempt, a load, a `when`, a callback. */
typedef struct fl_scope {
    fl_link operations;
    fl_subject about;
    const fl_timer *deadline; /* of an attempt; else NULL */
    const char *cannot_wait;  /* such as "in when"; NULL where waiting is allowed */
    fl_operation *awaited;
    void (*wake)(struct fl_scope *scope); /* the awaited operation is ready */

    /* Optional: a request has begun to wait for the engine's own rate limit, or none waits now. */
    void (*set_queued)(struct fl_scope *scope, bool is_queued);
    struct fl_steps *steps;   /* of an attempt; else NULL */
    const char *id;           /* of an attempt's object; else NULL */
    struct fl_naming *naming; /* of an attempt whose object's id is not its UID; else NULL */
    double rest;              /* seconds that a service has asked to be left alone */
    unsigned waits;           /* calls of finlua.wait */
    bool has_retained;        /* it has called finlua.retained */
    unsigned transactions;    /* that it has begun and not ended */
    fl_buf *saw_404;          /* of an attempt, the first request that was answered so; else NULL */
    unsigned log_lines;
    fl_cause cause; /* of its failure, should it fail; FL_CAUSE_SCRIPT by default */
} fl_scope;

typedef struct fl_platform fl_platform;
struct fl_platform {
    const fl_services *services;
    fl_scope *scope; /* the one that is running */

    /* Outside a sandbox: lets the loop turn once. NULL inside one. */
    void (*turn)(fl_platform *platform);

    /* Calls `function(argument)` from the loop, protected, in a scope that cannot wait. */
    bool (*call)(fl_platform *platform, const char *where, lua_CFunction function, void *argument,
                 fl_error *err);

    /* Optional: says whether a log line of this size may be written. Throws. */
    bool (*admit_log)(lua_State *L, size_t size);

    /* Optional: ends what is running for this reason, past any pcall. Throws. */
    void (*halt)(lua_State *L, const char *why);

    /* For a ConfigMap's script, which the engine's secret settings are kept from: adds its own
     * settings to the table on top of the stack. Throws. */
    void (*add_own_settings)(lua_State *L);

    fl_allowance *allowance; /* for the replies to its requests; NULL for no limit */
    bool suspending;         /* the yield under way is ours and not the script's */
    bool is_logging;         /* the line that is being logged is the Lua code's own */
    char unset_setting[64];  /* the last name that finlua.config lacked */
};

/* In the registry: the names of a script's own settings whose Secret has no value. */
#define FL_MISSING_SETTINGS "finlua.missing_settings"

void fl_platform_attach(lua_State *L, fl_platform *platform); /* throws */
fl_platform *fl_platform_of(lua_State *L);

void fl_scope_init(fl_scope *scope, const char *cannot_wait);

/* Cancels every operation it has started. */
void fl_scope_close(fl_scope *scope);

/* Pushes "file:line: " of the innermost code that is not finlua's own, or "". Throws. */
void fl_push_position(lua_State *L);

/* Raises a message with that position before it. The format is lua_pushfstring's. */
int fl_raise(lua_State *L, const char *format, ...);

/* The same for an error of the engine's, whose cause the scope keeps. */
int fl_raise_error(lua_State *L, const fl_error *err);
int fl_raise_no_memory(lua_State *L);

/* Has the scope keep the cause of an error that Lua is given in some other way. */
void fl_note_cause(lua_State *L, const fl_error *err);

/* Pushes zeroed userdata whose metatable, made on first use, is hidden from scripts and has
 * `dispose` for both __gc and __close. May throw. */
void *fl_userdata_new(lua_State *L, const char *type, size_t size, int values,
                      lua_CFunction dispose);

/* Something a script waits for. It is userdata, and ends with its scope at the latest. */
struct fl_operation {
    fl_link link;
    fl_scope *scope; /* NULL once it is closed */
    fl_call *call;
    fl_timer timer;
    fl_clock *clock;
    fl_link waiting; /* in the list of the informer or claim that it waits for */
    bool ready, ended;
    bool follows_any; /* while it is awaited, it is ready when any other of its scope is */
    fl_error err;
    fl_json *json;
    fl_buf bytes, headers;
    size_t offset; /* in `bytes` */
    int status;
};

#define FL_OPERATION "finlua.operation"

/* Pushes one, with one user value. Raises where waiting is not possible. */
fl_operation *fl_operation_new(lua_State *L);

/* Adds functions to the table on top of the stack. They reach outside or take long, so each call
 * first waits until the attempt's steps are saved. Throws. */
void fl_set_waiting_functions(lua_State *L, const struct luaL_Reg *functions);

/* Marks it ready, and wakes its scope if that waits for it. */
void fl_operation_signal(fl_operation *operation);

/* For a handler's `queued`. The context is the operation. */
void fl_operation_queued(void *operation, bool is_queued);

/* Its call has completed, with `err` or NULL. */
void fl_operation_end(fl_operation *operation, const fl_error *err);
void fl_operation_close(fl_operation *operation);

/* For `return fl_operation_await(...)`: waits until the operation at the absolute index is ready,
 * then goes on in `next`, which must begin with fl_operation_resumed. */
int fl_operation_await(lua_State *L, int index, lua_KFunction next);
fl_operation *fl_operation_resumed(lua_State *L, lua_KContext index); /* throws */

#endif

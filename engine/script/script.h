/* One version of one script: its sources, its Lua state and the finalizers it registered. */
#ifndef FL_SCRIPT_SCRIPT_H
#define FL_SCRIPT_SCRIPT_H

#include "core/finalizer.h"
#include "script/sources.h"
#include "script/vm.h"

/* It must outlive the scripts. */
typedef struct fl_script_options {
    fl_services services;
    fl_limits limits;

    /* Puts finlua's modules into the state's preload table, and sets `print`. */
    lua_CFunction open_modules;

    /* The `open` of a command that a running engine starts; see command.h. */
    void (*open_command)(lua_State *L);
} fl_script_options;

typedef struct fl_script {
    unsigned references; /* its owner's, and one for each finalizer */
    const fl_script_options *options;
    fl_source_file *sources; /* the script first, then the modules it has asked for */
    uint64_t hash;           /* of the text of the sources that it had when it was loaded */
    uint64_t code;           /* the same, of their tokens */
    char digest[65];         /* the SHA-256 of the script, once it has been asked for */
    fl_vm *vm;               /* NULL if it has problems, or is the host's */
    fl_finalizer **finalizers;
    size_t finalizer_count;
    fl_buf problems;  /* each ends in a NUL; none means that it can serve */
    bool was_starved; /* the machine had no memory for its load, so the same text may load later */
    bool was_stopped;
    bool loading;
    bool reviving; /* it is being loaded again, and keeps its finalizers */
} fl_script;

/* Takes the sources over and loads the first. Those after it are checked for syntax. It returns
 * NULL only when out of memory: look at `problems`. */
fl_script *fl_script_load(const fl_script_options *options, fl_source_file *sources);

/* The same with less time than usual, after which the script `was_stopped`. */
fl_script *fl_script_load_within(const fl_script_options *options, fl_source_file *sources,
                                 double seconds);

/* A script of no code, named after the key, that stands for a finalizer of the host's. */
fl_script *fl_script_adopt(const fl_script_options *options, fl_finalizer *finalizer);

/* Drops the owner's reference. The state lasts until the attempts on it have ended. */
void fl_script_drop(fl_script *script);

/* Runs the same text again in a fresh state, as a new process would. If that fails the old stays.
 */
bool fl_script_restart(fl_script *script);

/* By its key or an alias. */
const fl_finalizer *fl_script_find(const fl_script *script, const char *key);

/* For finlua.register(key, options). Mistakes are gathered rather than raised. */
int fl_script_register(lua_State *L);

/* Runs the services' command as one attempt that has no object and no limit of time. The result has
 * a message if it raised; what it returns is printed. Takes the sources over. If the code does not
 * compile, `done` is called at once and there is no call. */
fl_call *fl_script_eval(const fl_script_options *options, fl_source_file *sources,
                        fl_result_fn done, void *context);

/* For the rest of this folder */

#define FL_FUNCTIONS "finlua.functions"  /* in the registry: key -> { finalize = f, when = g } */
#define FL_PROTECTS_FUNCTION "protects." /* and a resource: the name of its function there */

/* A script whose key "" has the code as its `finalize`. It has no state if that does not compile.
 */
fl_script *fl_script_load_code(const fl_script_options *options, fl_source_file *sources);

void fl_script_release(fl_script *script);
void fl_script_complain(fl_script *script, const char *format, ...) FL_PRINTF(2);

/* The state to run on: a fresh one if the last has filled its memory for good. */
fl_vm *fl_script_vm(fl_script *script);

/* Pushes a file's compiled text, or raises. */
void fl_script_compile(lua_State *L, const fl_source_file *file);
int fl_script_require(lua_State *L);

/* Adds the modules that the file's text names to the script's sources, so that one which it
 * requires only inside a function is part of this version too. Throws. */
void fl_script_read_ahead(lua_State *L, const fl_source_file *file);

/* For the platform's `add_own_settings`. */
void fl_script_add_own_settings(lua_State *L);

/* Pushes a registered function, or raises. */
void fl_script_push_function(lua_State *L, const char *key, const char *name);

/* Which of the optional functions a key has. */
typedef struct fl_registered {
    bool when, inventory;
} fl_registered;

fl_runner *fl_script_runner(fl_script *script, const char *key, fl_registered has);

typedef enum fl_function { FL_FINALIZE, FL_INVENTORY } fl_function;

fl_call *fl_attempt_start(fl_script *script, const char *key, fl_function function,
                          const fl_attempt *facts, const fl_json *object, fl_result_fn done,
                          void *context);

#endif

/* Go cannot take the address of its own functions, so C hands them to the engine. */
#include <finlua/finlua.h>
#include <stdlib.h>

finlua_status go_new(finlua_options *options, uintptr_t handle, finlua_engine **engine,
                     finlua_error *error);
finlua_status go_define(finlua_engine *engine, const char *name, uintptr_t handle,
                        finlua_error *error);
finlua_status go_use_database(finlua_engine *engine, const char *tables, double poll,
                              uintptr_t handle, finlua_error *error);
finlua_status go_submit(finlua_engine *engine, const char *json, size_t length, const char *key,
                        finlua_keying keying, uintptr_t handle, uint64_t *ticket,
                        finlua_error *error);

/* Until the descriptor is readable, or for that many seconds. */
void go_wait(int descriptor, double seconds);

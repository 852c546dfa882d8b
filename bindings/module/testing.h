/* Under finlua.testing. */
#ifndef FL_BINDINGS_MODULE_TESTING_H
#define FL_BINDINGS_MODULE_TESTING_H

#include <lua.h>

#include "base/list.h"

/* Adds to the native table, which is on top of the stack. New harnesses join the list. Throws. */
void fl_bind_testing(lua_State *L, fl_link *harnesses);

/* Lets each do what is due, and says whether there was anything. */
bool fl_testing_tick(fl_link *harnesses);

#endif

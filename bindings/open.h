/* All that the engine needs of the bindings. */
#ifndef FL_BINDINGS_OPEN_H
#define FL_BINDINGS_OPEN_H

struct lua_State;

/* Gives a script's sandbox the modules, finlua.register and `print`. Throws. */
int fl_bindings_open_sandbox(struct lua_State *L);

#endif

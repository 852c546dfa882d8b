/* lua SCRIPT [ARGUMENT...] */
#include <lauxlib.h>
#include <lualib.h>
#include <signal.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    lua_State *L = luaL_newstate();

    signal(SIGPIPE, SIG_IGN);
    luaL_openlibs(L);
    lua_newtable(L);
    for (int i = 0; i < argc; i++) {
        lua_pushstring(L, argv[i]);
        lua_rawseti(L, -2, i - 1);
    }
    lua_setglobal(L, "arg");
    const int failed = argc < 2 || luaL_dofile(L, argv[1]);
    if (failed)
        fprintf(stderr, "%s\n", argc < 2 ? "usage: lua SCRIPT" : lua_tostring(L, -1));
    lua_close(L);
    return failed;
}

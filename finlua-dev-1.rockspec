rockspec_format = "3.0"
package = "finlua"
version = "dev-1"

-- For `luarocks make` in a checkout.
source = { url = "git+file://." }

description = {
  summary = "Kubernetes finalizers that are written in Lua",
  license = "MIT",
}

dependencies = { "lua ~> 5.4" }

-- LuaRocks takes all of lib/ for modules, so the C libraries go beside it.
build = {
  type = "cmake",
  variables = {
    CMAKE_BUILD_TYPE = "Release",
    CMAKE_INSTALL_PREFIX = "$(PREFIX)",
    CMAKE_INSTALL_LIBDIR = "native",
    FINLUA_MODULE_DIR = "$(LIBDIR)",
  },
}

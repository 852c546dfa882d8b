/* finlua: a Kubernetes finalizer engine that runs cleanup written in Lua.
 * This header includes all the others but ev.h. Start with common.h, which has the conventions. */
#ifndef FINLUA_FINLUA_H
#define FINLUA_FINLUA_H

#include "finlua/client.h"
#include "finlua/common.h"
#include "finlua/engine.h"
#include "finlua/host.h"
#include "finlua/object.h"
#include "finlua/registry.h"

#endif

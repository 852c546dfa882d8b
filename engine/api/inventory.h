/* All that an engine was given, for the commands that are written in Lua. */
#ifndef FL_API_INVENTORY_H
#define FL_API_INVENTORY_H

#include "api/engine.h"

fl_json *fl_engine_inventory(const fl_services *services, fl_error *err);

#endif

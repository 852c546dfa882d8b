/* All that an engine was given, for the commands that are written in Lua. */
#ifndef FL_API_GIVEN_H
#define FL_API_GIVEN_H

#include "script/services.h"

fl_json *fl_engine_given(const fl_services *services, fl_error *err);

#endif

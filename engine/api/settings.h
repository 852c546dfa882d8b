/* finlua.config, and the files that some of its values come from. */
#ifndef FL_API_SETTINGS_H
#define FL_API_SETTINGS_H

#include "api/engine.h"

/* Reads those files again, and says whether a value has changed. */
bool fl_engine_reread_settings(finlua_engine *engine, bool forced);

#endif

/* finlua_engine_finalize: each key's turn on one object, one after another, with no store. */
#ifndef FL_API_FINALIZE_H
#define FL_API_FINALIZE_H

#include "api/engine.h"

void fl_engine_forget_tallies(finlua_engine *engine);

#endif

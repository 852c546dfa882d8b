/* The host's functions, which scripts call through finlua.host. */
#ifndef FL_API_FUNCTIONS_H
#define FL_API_FUNCTIONS_H

#include "api/engine.h"

/* After the scripts are freed, and before the runtime is. */
void fl_functions_close(fl_runtime *runtime);

#endif

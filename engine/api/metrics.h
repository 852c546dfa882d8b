/* The routes of the listener. Label values are keys and resources, never the names of objects. */
#ifndef FL_API_METRICS_H
#define FL_API_METRICS_H

#include "api/engine.h"

/* Gives the HTTP status. The context is the engine. */
int fl_engine_answer(void *engine, const char *path, fl_buf *body);

#endif

/* Manifests, read as kubectl reads them, for a trial. */
#ifndef FL_API_MANIFESTS_H
#define FL_API_MANIFESTS_H

#include "base/json.h"
#include "base/log.h"
#include "finlua/engine.h"

/* Appends {object, origin} to `found` for each object in the files, with Lists opened up. */
bool fl_manifests_read(fl_json *found, const finlua_input *files, size_t count, fl_log *log,
                       fl_error *err);

#endif

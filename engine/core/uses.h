/* The `uses` option: what a script reads and writes beside its own objects. */
#ifndef FL_CORE_USES_H
#define FL_CORE_USES_H

#include "core/ports.h"

/* Checks the option's value, and gives a list of {resource, subresource, verbs, namespaces}. The
 * subresource is "" for none, and `namespaces` is absent for all. */
fl_json *fl_uses_read(const fl_json *value, fl_error *err);

/* As RBAC spells it. */
const char *fl_verb_name(fl_verb verb);

/* Whether one entry of that list allows the request, if it is for the request's resource. */
bool fl_use_allows(const fl_json *use, const fl_request *request);

#endif

/* Checks a key's rights on a remote store. Without those on its own resource it is not added, since
 * nobody could remove it. Those of `uses` only earn a warning. */
#ifndef FL_RECONCILE_RBAC_H
#define FL_RECONCILE_RBAC_H

#include "reconcile/work.h"

/* Sets the permit of a binding that has its source, and then has the sources refitted. */
void fl_rbac_check(fl_binding *binding);

void fl_rbac_check_uses(fl_slot *slot);

#endif

/* The option `protects`: the objects that a cleanup needs get a key of their own, which is derived
 * from the cleanup's. */
#ifndef FL_CORE_PROTECTS_H
#define FL_CORE_PROTECTS_H

#include "core/after.h"

#define FL_PROTECTED_PREFIX "protected."
#define FL_PROTECTS_NEEDS_A_WATCH                                                                  \
    "protects needs an engine that watches its resources, and this one only works on the objects " \
    "that it is given; have it watch a cluster, or take protects out"

/* Whether the key's options agree with its `protects`. `built_ins` knows Kubernetes' own kinds. */
bool fl_protects_check(const fl_finalizer *finalizer, const fl_catalog *built_ins, fl_error *err);

/* Fails if one of its names is derived from that of another key, or the other way round. */
bool fl_protects_check_names(const fl_finalizer *finalizer, fl_keys keys, fl_error *err);

/* The finalizer for the derived key. It selects nothing by itself. It takes the runner over, also
 * when it returns NULL. */
fl_finalizer *fl_protects_derive(const fl_finalizer *finalizer, fl_runner *runner);

#endif

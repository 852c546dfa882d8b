/* The store port over a Kubernetes API server. */
#ifndef FL_KUBE_KUBE_H
#define FL_KUBE_KUBE_H

#include "kube/session.h"

/* Takes the profile over, also on failure. It connects with the first request. */
fl_store *fl_kube_new(const fl_session_options *options, fl_json *profile, fl_error *err);

#endif

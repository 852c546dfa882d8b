/* Drops from a protobuf list the live objects that need nothing, before anything is built. */
#ifndef FL_KUBE_SIFT_H
#define FL_KUBE_SIFT_H

#include "core/ports.h"

/* Changes the list in place. What is at all unusual stays, for the decoder to judge. */
void fl_sift(fl_buf *list, const fl_kind *kind, fl_sieve sieve);

#endif

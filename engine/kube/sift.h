/* Drops from a protobuf list the live objects that need nothing, before anything is built. */
#ifndef FL_KUBE_SIFT_H
#define FL_KUBE_SIFT_H

#include "core/ports.h"

/* For one list. Zero it and set the first group of fields. */
typedef struct fl_sifter {
    const fl_kind *kind;
    fl_sieve sieve;

    size_t kept;                 /* items so far */
    size_t size_at, start, done; /* offsets of the content's size, its start and what is unread */
    uint64_t size;               /* of the content, without what was dropped */
} fl_sifter;

/* Changes the list in place, as far as it has arrived; call it again when more has. What is at all
 * unusual stays, for the decoder to judge. */
void fl_sift(fl_sifter *sifter, fl_buf *list);

#endif

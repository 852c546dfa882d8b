/* The fields of a protobuf message, as nanopb reads them. */
#ifndef FL_KUBE_WIRE_H
#define FL_KUBE_WIRE_H

#include <stddef.h>
#include <stdint.h>

#include <string.h>

#include "base/error.h"

typedef struct fl_slice {
    const char *at;
    size_t size;
} fl_slice;

static inline bool fl_slice_starts(fl_slice slice, const char *prefix)
{
    return slice.size >= strlen(prefix) && memcmp(slice.at, prefix, strlen(prefix)) == 0;
}

typedef struct fl_wire {
    uint32_t number;
    bool is_bytes;
    uint64_t integer; /* or the size of the bytes */
    fl_slice bytes;
} fl_wire;

/* Sets the error, and is false. */
bool fl_wire_malformed(fl_error *err);

/* Takes the first field off a message that is not empty. */
bool fl_wire_take(fl_slice *message, fl_wire *out, fl_error *err);

/* Fields 1 and 2 of a small message. */
bool fl_wire_pair(fl_slice message, fl_wire pair[2], fl_error *err);

/* The type and the content of a "k8s\0" envelope. */
bool fl_wire_envelope(fl_slice bytes, fl_wire pair[2], fl_error *err);

/* Of an envelope that has begun to arrive: the size of its content, and the bytes that give that
 * size. False until those are there, and for an envelope that is not in the server's order. */
bool fl_wire_envelope_head(fl_slice bytes, fl_slice *size_bytes, uint64_t *size);

#endif

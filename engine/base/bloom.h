/* A Bloom filter of fixed size: it may say yes to a hash that was never added, and never says no to
 * one that was. With 100,000 hashes it is wrong about one in 65. A zeroed one is empty. */
#ifndef FL_BASE_BLOOM_H
#define FL_BASE_BLOOM_H

#include "base/error.h"

enum { FL_BLOOM_BITS = 1 << 20 };

typedef struct fl_bloom {
    size_t ones;
    unsigned char bits[FL_BLOOM_BITS / 8];
} fl_bloom;

void fl_bloom_add(fl_bloom *bloom, uint64_t hash);
bool fl_bloom_may_have(const fl_bloom *bloom, uint64_t hash);

#endif

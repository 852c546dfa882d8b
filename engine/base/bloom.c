#include "base/bloom.h"

enum { PROBES = 3, PROBE_BITS = 20 };

/* The multiplication spreads a weak hash over the upper bits, from which the probes are cut. */
static size_t probe(uint64_t hash, int number)
{
    const uint64_t mixed = (hash ^ hash >> 32) * UINT64_C(0x9E3779B97F4A7C15);

    return (mixed >> (64 - PROBE_BITS * (number + 1))) % FL_BLOOM_BITS;
}

static bool is_set(const fl_bloom *bloom, size_t bit)
{
    return bloom->bits[bit / 8] >> bit % 8 & 1;
}

void fl_bloom_add(fl_bloom *bloom, uint64_t hash)
{
    for (int i = 0; i < PROBES; i++) {
        const size_t bit = probe(hash, i);

        bloom->ones += !is_set(bloom, bit);
        bloom->bits[bit / 8] |= (unsigned char)(1U << bit % 8);
    }
}

bool fl_bloom_may_have(const fl_bloom *bloom, uint64_t hash)
{
    for (int i = 0; i < PROBES; i++)
        if (!is_set(bloom, probe(hash, i)))
            return false;
    return true;
}

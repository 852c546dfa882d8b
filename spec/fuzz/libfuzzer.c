/* Gives libFuzzer the target that FINLUA_FUZZ_TARGET names. */
#include <stdio.h>

#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

void fuzz_fail(const char *file, int line, const char *claim)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, claim);
    abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const fuzz_target targets[] = {FUZZ_TARGETS(FUZZ_ENTRY)};

    for (size_t i = 0; i < FL_COUNT(targets); i++) {
        if (fl_text_equal(targets[i].name, getenv("FINLUA_FUZZ_TARGET"))) {
            targets[i].run((const char *)bytes, size);
            return 0;
        }
    }
    fputs("FINLUA_FUZZ_TARGET names no target\n", stderr);
    _Exit(2);
}

/* Replays the seeds and reproducers of spec/fuzz/corpus, without libFuzzer. */
#include <glob.h>
#include <stdio.h>

#include "base/file.h"
#include "fuzz/fuzz.h"
#include "test.h"

static const char *input;

void fuzz_fail(const char *file, int line, const char *claim)
{
    fail_msg("%s:%d: for %s this does not hold: %s", file, line, input, claim);
    abort();
}

static void replay(void **state)
{
    const fuzz_target *target = *state;
    char pattern[128];
    glob_t found;

    snprintf(pattern, sizeof pattern, "spec/fuzz/corpus/%s/*", target->name);
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        fl_buf bytes = {0};
        fl_error err;

        assert_true(fl_file_read(&bytes, input = found.gl_pathv[i], &err));

        /* Each way to cut it short too, with no spare byte for a reader to stray into. */
        for (size_t size = 1; size <= bytes.size; size++) {
            char *exact = memcpy(malloc(size), bytes.data, size);

            target->run(exact, size);
            free(exact);
        }
        fl_buf_free(&bytes);
    }
    globfree(&found);
}

int main(void)
{
    fuzz_target targets[] = {FUZZ_TARGETS(FUZZ_ENTRY)};
    struct CMUnitTest tests[FL_COUNT(targets)];

    for (size_t i = 0; i < FL_COUNT(targets); i++)
        tests[i] = (struct CMUnitTest){
            .name = targets[i].name, .test_func = replay, .initial_state = &targets[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* simulate FIRST COUNT: runs those seeds, and speaks TAP. A single seed is traced. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "simulation.h"

/* In seeds. A run under strain is a long one. */
enum { STRAIN_EVERY = 25, UNDO_EVERY = 5, DESELECT_EVERY = 5 };

static char last_words[64];

static void on_crash(int number)
{
    if (write(STDOUT_FILENO, last_words, strlen(last_words)) >= 0)
        _exit(128 + number);
    _exit(1);
}

int main(int argc, char **argv)
{
    static world w;
    int64_t first, count;
    unsigned long long steps = 0, releases = 0;

    if (argc != 3 || !fl_text_to_int(argv[1], &first) || !fl_text_to_int(argv[2], &count) ||
        first < 0 || count < 1 || count > INT64_MAX - first) {
        fprintf(stderr, "usage: simulate FIRST COUNT\n");
        return 2;
    }
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = on_crash}, NULL);
#ifndef __SANITIZE_ADDRESS__
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_crash}, NULL);
#endif
    for (int64_t seed = first; seed < first + count; seed++) {
        snprintf(last_words, sizeof last_words, "not ok 1 - seed %lld crashed\n", (long long)seed);
        if (seed % UNDO_EVERY == 1)
            undo_run(&w, (uint64_t)seed, count == 1);
        if (seed % DESELECT_EVERY == 2)
            deselect_run(&w, (uint64_t)seed, count == 1);
        (seed % STRAIN_EVERY ? world_run : strain_run)(&w, (uint64_t)seed, count == 1);
        steps += w.steps;
        releases += w.releases;
    }
    printf("ok 1 - %lld seeds from %lld: %llu steps, %llu releases\n", (long long)count,
           (long long)first, steps, releases);
    return 0;
}

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

enum { INPUT_LIMIT = 256 << 20 };

int read_input(const char *path, finlua_input *input)
{
    const bool is_standard = strcmp(path, "-") == 0;
    FILE *file = is_standard ? stdin : fopen(path, "rbe");
    size_t capacity = 0;
    char *bytes = NULL;
    int failure = 0;

    *input = (finlua_input){.name = is_standard ? "standard input" : path};
    if (!file)
        return fail(EXIT_USAGE, "cannot read %s: %s", path, strerror(errno));
    while (!failure && input->length == capacity && capacity <= INPUT_LIMIT) {
        char *larger = realloc(bytes, capacity = capacity ? 2 * capacity : 1 << 16);

        if (!larger) {
            failure = ENOMEM;
            break;
        }
        input->bytes = bytes = larger;
        input->length += fread(bytes + input->length, 1, capacity - input->length, file);
        failure = ferror(file) ? errno : 0;
    }
    if (!is_standard)
        fclose(file);
    if (failure)
        return fail(EXIT_USAGE, "cannot read %s: %s", input->name, strerror(failure));
    return input->length > INPUT_LIMIT ? fail(EXIT_USAGE, "%s is larger than 256 MiB", input->name)
                                       : EXIT_DONE;
}

void free_input(finlua_input *input)
{
    free((char *)input->bytes);
    input->bytes = NULL;
}

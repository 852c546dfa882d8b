#include <dirent.h>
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

static int add_file(inputs *all, const char *path)
{
    finlua_input *list = realloc(all->list, (all->count + 1) * sizeof *list);

    if (!list)
        return fail(EXIT_FAULT, "out of memory");
    all->list = list;

    finlua_input *input = &list[all->count++];
    const int status = read_input(path, input);
    input->name = strdup(input->name);
    return status || input->name ? status : fail(EXIT_FAULT, "out of memory");
}

static int is_manifest(const struct dirent *entry)
{
    const char *dot = strrchr(entry->d_name, '.');

    return entry->d_type != DT_DIR && dot &&
           (!strcmp(dot, ".json") || !strcmp(dot, ".yaml") || !strcmp(dot, ".yml"));
}

int add_manifests(inputs *all, const char *path)
{
    struct dirent **entries;
    const int count = strcmp(path, "-") ? scandir(path, &entries, is_manifest, alphasort) : -1;
    int status = count ? EXIT_DONE : fail(EXIT_USAGE, "%s has no .json, .yaml or .yml file", path);

    if (count < 0)
        return add_file(all, path);
    for (int i = 0; i < count; i++) {
        char *inner;

        if (!status && asprintf(&inner, "%s/%s", path, entries[i]->d_name) < 0) {
            status = fail(EXIT_FAULT, "out of memory");
        } else if (!status) {
            status = add_file(all, inner);
            free(inner);
        }
        free(entries[i]);
    }
    free(entries);
    return status;
}

void free_inputs(inputs *all)
{
    for (size_t i = 0; i < all->count; i++) {
        free((char *)all->list[i].name);
        free_input(&all->list[i]);
    }
    free(all->list);
}

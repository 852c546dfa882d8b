#include <errno.h>
#include <iconv.h>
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
    while (!failure && input->size == capacity && capacity <= INPUT_LIMIT) {
        char *larger = realloc(bytes, capacity = capacity ? 2 * capacity : 1 << 16);

        if (!larger) {
            failure = ENOMEM;
            break;
        }
        input->bytes = bytes = larger;
        input->size += fread(bytes + input->size, 1, capacity - input->size, file);
        failure = ferror(file) ? errno : 0;
    }
    if (!is_standard)
        fclose(file);
    if (failure)
        return fail(EXIT_USAGE, "cannot read %s: %s", input->name, strerror(failure));
    return input->size > INPUT_LIMIT ? fail(EXIT_USAGE, "%s is larger than 256 MiB", input->name)
                                     : EXIT_DONE;
}

void free_input(finlua_input *input)
{
    free((char *)input->bytes);
    input->bytes = NULL;
}

/* As PowerShell's > writes it. What does not convert stays as it is. */
static void decode_utf16(finlua_input *input)
{
    char *from = (char *)input->bytes, *text = malloc(2 * input->size), *to = text, *spare = text;
    size_t left = input->size, room = 2 * input->size;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");

    if ((intptr_t)converter != -1) {
        if (text && iconv(converter, &from, &left, &to, &room) != (size_t)-1) {
            spare = (char *)input->bytes;
            input->bytes = text;
            input->size = (size_t)(to - text);
        }
        iconv_close(converter);
    }
    free(spare);
}

static bool has_mark(const finlua_input *input, const char *mark)
{
    return input->size >= strlen(mark) && memcmp(input->bytes, mark, strlen(mark)) == 0;
}

void trim_single_line(finlua_input *input)
{
    if (has_mark(input, "\xFF\xFE") || has_mark(input, "\xFE\xFF"))
        decode_utf16(input);

    char *bytes = (char *)input->bytes;
    if (has_mark(input, "\xEF\xBB\xBF"))
        memmove(bytes, bytes + 3, input->size -= 3);
    size_t size = input->size;
    while (size && (bytes[size - 1] == '\n' || bytes[size - 1] == '\r'))
        size--;
    for (size_t i = 0; i < size; i++)
        if ((unsigned char)bytes[i] < ' ' && bytes[i] != '\t')
            return;
    input->size = size;
}

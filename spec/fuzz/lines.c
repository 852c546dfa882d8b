#include "fuzz/fuzz.h"

char *fuzz_line(char **text)
{
    char *line = *text;

    *text += strcspn(line, "\n");
    if (**text)
        *(*text)++ = '\0';
    return line;
}

#include <cjson/cJSON.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "starvation.h"

ration the_ration;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
void __real_free(void *), __wrap_free(void *);
void *__real_malloc(size_t), *__wrap_malloc(size_t);
void *__real_calloc(size_t, size_t), *__wrap_calloc(size_t, size_t);
void *__real_realloc(void *, size_t), *__wrap_realloc(void *, size_t);
char *__real_strdup(const char *), *__wrap_strdup(const char *);
char *__real_strndup(const char *, size_t), *__wrap_strndup(const char *, size_t);
char *__real_realpath(const char *, char *), *__wrap_realpath(const char *, char *);

static bool is_refused(void)
{
    ration *r = &the_ration;

    if (!r->is_on || ++r->made < r->first || r->made >= r->first + r->refused)
        return false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block)
{
    the_ration.live += block != NULL;
    return block;
}

void *__wrap_malloc(size_t size)
{
    return is_refused() ? NULL : counted(__real_malloc(size));
}

void *__wrap_calloc(size_t count, size_t size)
{
    return is_refused() ? NULL : counted(__real_calloc(count, size));
}

void *__wrap_realloc(void *block, size_t size)
{
    if (!block)
        return __wrap_malloc(size);
    return is_refused() ? NULL : __real_realloc(block, size);
}

char *__wrap_strdup(const char *text)
{
    return is_refused() ? NULL : counted(__real_strdup(text));
}

char *__wrap_strndup(const char *text, size_t size)
{
    return is_refused() ? NULL : counted(__real_strndup(text, size));
}

char *__wrap_realpath(const char *path, char *place)
{
    if (place)
        return __real_realpath(path, place);
    return is_refused() ? NULL : counted(__real_realpath(path, NULL));
}

void __wrap_free(void *block)
{
    the_ration.live -= block != NULL;
    __real_free(block);
}

void ration_init(void)
{
    cJSON_InitHooks(&(cJSON_Hooks){__wrap_malloc, __wrap_free});
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

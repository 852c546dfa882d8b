/* cmocka, and what the C tests share. */
#ifndef FL_SPEC_TEST_H
#define FL_SPEC_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "finlua/finlua.h"

#define assert_ok(call) assert_int_equal((call), FINLUA_OK)

#define assert_contains(text, part)                                                                \
    (strstr((text), (part)) ? (void)0 : assert_string_equal((text), (part)))

/* Checks text that is the caller's, and frees it. */
static inline void assert_owned(char *text, const char *wanted)
{
    assert_non_null(text);
    assert_string_equal(text, wanted);
    finlua_free(text);
}

static inline finlua_object *object_from(const char *text)
{
    finlua_object *object = NULL;

    assert_ok(finlua_object_parse(text, strlen(text), &object, NULL));
    return object;
}

#endif

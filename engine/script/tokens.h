/* What can be told of Lua text by its tokens, even if it does not compile. */
#ifndef FL_SCRIPT_TOKENS_H
#define FL_SCRIPT_TOKENS_H

#include <stdbool.h>
#include <stdint.h>

/* Whether the code has the key as a string that is given to `register`, listed in `aliases` or
 * assigned to something. A mention in a comment, in `after` or in a test is no claim. */
bool fl_text_claims_key(const char *text, const char *key);

/* A hash that comments and white space do not change. It is a stored format; see docs/formats.md.
 */
uint64_t fl_text_hash_code(const char *text);

#endif

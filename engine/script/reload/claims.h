/* Which keys a script means to register, as far as its text tells when it does not load. */
#ifndef FL_SCRIPT_RELOAD_CLAIMS_H
#define FL_SCRIPT_RELOAD_CLAIMS_H

#include "base/error.h"

/* Whether the code has the key as a string that is given to `register`, listed in `aliases` or
 * assigned to something. A mention in a comment, in `after` or in a test is no claim. */
bool fl_text_claims_key(const char *text, const char *key);

#endif

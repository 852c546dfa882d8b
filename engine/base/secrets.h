/* The values that must not be shown, and masking them in text. */
#ifndef FL_BASE_SECRETS_H
#define FL_BASE_SECRETS_H

#include "base/buf.h"
#include "base/list.h"

enum {
    FL_SHORTEST_SECRET = 4,
    FL_SECRETS_LIMIT = 4 << 20 /* past it, the one that was added longest ago is forgotten */
};

/* A zeroed one is empty. It must not move. */
typedef struct fl_secrets {
    fl_link *buckets; /* the secrets, hashed by their first bytes */
    fl_link by_age;   /* the secrets that may be forgotten, oldest first */
    size_t bytes;     /* the size of the secrets in `by_age` */
} fl_secrets;

/* Masks each line of the value from now on, also in its URL, JSON and base64 forms. A pinned one is
 * never forgotten. False when out of memory. */
bool fl_secrets_add(fl_secrets *secrets, const char *value, size_t size, bool pinned);

/* Appends the text with every secret masked, a secret that "..." has cut short too. */
void fl_secrets_mask(const fl_secrets *secrets, fl_buf *out, const char *text, size_t size);

void fl_secrets_free(fl_secrets *secrets);

#endif

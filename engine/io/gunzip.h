/* Decodes a reply in gzip as it arrives. libcurl could, but it then fails on every Content-Encoding
 * that it does not know, and on a body of several gzip members. */
#ifndef FL_IO_GUNZIP_H
#define FL_IO_GUNZIP_H

#include "base/buf.h"

typedef struct fl_gunzip fl_gunzip;

/* NULL when out of memory. */
fl_gunzip *fl_gunzip_new(void);
void fl_gunzip_free(fl_gunzip *gunzip);

/* Hands what the bytes decode to, piece by piece, to `take`. False if they are not gzip, or if that
 * returns false. */
bool fl_gunzip_feed(fl_gunzip *gunzip, const char *bytes, size_t size,
                    bool (*take)(void *context, const char *bytes, size_t size), void *context);

/* Whether the bytes so far end with the end of a member. */
bool fl_gunzip_is_whole(const fl_gunzip *gunzip);

#endif

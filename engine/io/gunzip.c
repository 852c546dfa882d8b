#include "io/gunzip.h"

#include <stdlib.h>

#define ZLIB_CONST
#include <zlib.h>

struct fl_gunzip {
    z_stream stream;
    bool is_inside; /* a member has begun and not ended */
};

fl_gunzip *fl_gunzip_new(void)
{
    enum { GZIP_OR_ZLIB = 32 };
    fl_gunzip *gunzip = calloc(1, sizeof *gunzip);

    if (gunzip && inflateInit2(&gunzip->stream, MAX_WBITS + GZIP_OR_ZLIB) == Z_OK)
        return gunzip;
    free(gunzip);
    return NULL;
}

void fl_gunzip_free(fl_gunzip *gunzip)
{
    if (gunzip)
        inflateEnd(&gunzip->stream);
    free(gunzip);
}

bool fl_gunzip_feed(fl_gunzip *gunzip, const char *bytes, size_t size,
                    bool (*take)(void *context, const char *bytes, size_t size), void *context)
{
    z_stream *stream = &gunzip->stream;
    unsigned char piece[16384];

    stream->next_in = (const unsigned char *)bytes;
    stream->avail_in = (unsigned)size;
    do {
        stream->next_out = piece;
        stream->avail_out = sizeof piece;
        const int status = inflate(stream, Z_NO_FLUSH);
        if (status == Z_BUF_ERROR)
            return true; /* it has given all that it can */
        if ((status != Z_OK && status != Z_STREAM_END) ||
            !take(context, (const char *)piece, sizeof piece - stream->avail_out))
            return false;
        if (!(gunzip->is_inside = status == Z_OK))
            inflateReset(stream);
    } while (stream->avail_in || !stream->avail_out);
    return true;
}

bool fl_gunzip_is_whole(const fl_gunzip *gunzip)
{
    return !gunzip->is_inside;
}

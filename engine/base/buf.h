/* A growing byte string, always NUL-terminated. A zeroed one is empty. Running out of memory is
 * sticky: append freely, then look at `failed` once. */
#ifndef FL_BASE_BUF_H
#define FL_BASE_BUF_H

#include "base/error.h"

typedef struct fl_buf {
    char *data;
    size_t size, capacity;
    bool failed;
} fl_buf;

void fl_buf_add(fl_buf *buf, const void *bytes, size_t size);
void fl_buf_puts(fl_buf *buf, const char *text);
void fl_buf_printf(fl_buf *buf, const char *format, ...) FL_PRINTF(2);

/* It is inline, since the writers of JSON and XML call it for every few bytes. */
static inline void fl_buf_putc(fl_buf *buf, char byte)
{
    if (buf->failed || buf->capacity - buf->size < 2) {
        fl_buf_add(buf, &byte, 1);
        return;
    }
    char *at = buf->data + buf->size++;
    at[0] = byte;
    at[1] = '\0';
}

/* Appends `separator` first, unless the buffer is empty. */
void fl_buf_join(fl_buf *buf, const char *separator, const char *text);

/* The contents; "" when there are none. */
const char *fl_buf_text(const fl_buf *buf);

/* Drops the first `size` bytes. */
void fl_buf_consume(fl_buf *buf, size_t size);

/* Gives back the memory that the contents do not need. */
void fl_buf_shrink(fl_buf *buf);

/* Hands the contents over and empties the buffer. NULL if an append failed. */
char *fl_buf_take(fl_buf *buf);

void fl_buf_free(fl_buf *buf);

/* A local that is freed when its block ends. A Lua error skips that, so there use fl_box. */
#define fl_auto_buf __attribute__((cleanup(fl_buf_free))) fl_buf

#endif

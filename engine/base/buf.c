#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FL_NOT_INLINED bool grow(fl_buf *buf, size_t more)
{
    if (buf->failed || more > SIZE_MAX / 4 - buf->size) {
        buf->failed = true;
        return false;
    }
    size_t capacity = buf->capacity ? 2 * buf->capacity : 64;
    if (capacity <= buf->size + more)
        capacity = buf->size + more + 1;
    char *data = realloc(buf->data, capacity);
    if (!data) {
        buf->failed = true;
        return false;
    }
    buf->data = data;
    buf->capacity = capacity;
    return true;
}

static bool reserve(fl_buf *buf, size_t more)
{
    return (!buf->failed && more < buf->capacity - buf->size) || grow(buf, more);
}

void fl_buf_add(fl_buf *buf, const void *bytes, size_t size)
{
    if (!reserve(buf, size))
        return;
    if (size)
        memcpy(buf->data + buf->size, bytes, size);
    buf->size += size;
    buf->data[buf->size] = '\0';
}

void fl_buf_puts(fl_buf *buf, const char *text)
{
    fl_buf_add(buf, text, strlen(text));
}

void fl_buf_printf(fl_buf *buf, const char *format, ...)
{
    char small[256];
    va_list args;

    va_start(args, format);
    const int size = vsnprintf(small, sizeof small, format, args);
    va_end(args);
    if (size < 0)
        buf->failed = true;
    if ((size_t)size < sizeof small)
        fl_buf_add(buf, small, (size_t)size);
    if ((size_t)size < sizeof small || !reserve(buf, (size_t)size))
        return;
    va_start(args, format);
    vsnprintf(buf->data + buf->size, (size_t)size + 1, format, args);
    va_end(args);
    buf->size += (size_t)size;
}

void fl_buf_join(fl_buf *buf, const char *separator, const char *text)
{
    if (buf->size)
        fl_buf_puts(buf, separator);
    fl_buf_puts(buf, text);
}

const char *fl_buf_text(const fl_buf *buf)
{
    return buf->data ? buf->data : "";
}

void fl_buf_consume(fl_buf *buf, size_t size)
{
    if (!size)
        return;
    buf->size -= size;
    memmove(buf->data, buf->data + size, buf->size + 1);
}

void fl_buf_shrink(fl_buf *buf)
{
    char *data = buf->data ? realloc(buf->data, buf->size + 1) : NULL;

    if (data) {
        buf->data = data;
        buf->capacity = buf->size + 1;
    }
}

char *fl_buf_take(fl_buf *buf)
{
    fl_buf_add(buf, "", 0);
    if (buf->failed) {
        fl_buf_free(buf);
        return NULL;
    }
    char *data = buf->data;
    *buf = (fl_buf){0};
    return data;
}

void fl_buf_free(fl_buf *buf)
{
    free(buf->data);
    *buf = (fl_buf){0};
}

#include "base/secrets.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/map.h"
#include "base/text.h"

enum { BUCKETS = 1024, LONGEST = 16 << 10 /* what is shown is cut sooner */ };

typedef struct secret {
    fl_link in_bucket, in_age;
    size_t size;
    char text[];
} secret;

static fl_link *bucket_of(const fl_secrets *secrets, const char *text)
{
    return &secrets->buckets[fl_hash_bytes(0, text, FL_SHORTEST_SECRET) % BUCKETS];
}

static void unqueue(fl_secrets *secrets, secret *s)
{
    if (s->in_age.next)
        secrets->bytes -= sizeof *s + s->size;
    fl_list_remove(&s->in_age);
}

static secret *find(const fl_secrets *secrets, const char *text, size_t size)
{
    fl_list_each (at, bucket_of(secrets, text)) {
        secret *s = FL_OWNER(at, secret, in_bucket);

        if (s->size == size && memcmp(s->text, text, size) == 0)
            return s;
    }
    return NULL;
}

static bool remember(fl_secrets *secrets, const char *text, size_t size, bool pinned)
{
    if (size < FL_SHORTEST_SECRET)
        return true;
    size = size < LONGEST ? size : LONGEST;

    secret *s = find(secrets, text, size);
    if (s) {
        pinned = pinned || !s->in_age.next;
        unqueue(secrets, s);
    } else if ((s = calloc(1, sizeof *s + size))) {
        memcpy(s->text, text, s->size = size);
        fl_list_append(bucket_of(secrets, text), &s->in_bucket);
    }
    if (s && !pinned) {
        fl_list_append(&secrets->by_age, &s->in_age);
        secrets->bytes += sizeof *s + size;
    }
    return s != NULL;
}

static void write_json_form(fl_buf *out, const char *value, size_t size)
{
    fl_json *string = fl_json_new_text(value, size);

    fl_json_write(out, string, 0);
    out->failed = out->failed || !string;
    fl_json_free(string);
    if (out->failed)
        return;
    out->size--; /* without its quotes */
    fl_buf_consume(out, 1);
}

static bool open_table(fl_secrets *secrets)
{
    if (secrets->buckets || !(secrets->buckets = calloc(BUCKETS, sizeof *secrets->buckets)))
        return secrets->buckets != NULL;
    for (size_t i = 0; i < BUCKETS; i++)
        fl_list_init(&secrets->buckets[i]);
    fl_list_init(&secrets->by_age);
    return true;
}

bool fl_secrets_add(fl_secrets *secrets, const char *value, size_t size, bool pinned)
{
    static void (*const forms[])(fl_buf *, const char *,
                                 size_t) = {fl_text_url_escape, fl_base64_encode, write_json_form};
    bool ok = open_table(secrets);

    for (size_t start = 0, at = 0; ok && at <= size; at++) {
        if (at < size && value[at] != '\n' && value[at] != '\r' && value[at] != '\0')
            continue;
        ok = remember(secrets, value + start, at - start, pinned);
        start = at + 1;
    }
    for (size_t i = 0; ok && size >= FL_SHORTEST_SECRET && i < FL_COUNT(forms); i++) {
        fl_buf form = {0};

        forms[i](&form, value, size < LONGEST ? size : LONGEST);
        ok = !form.failed && remember(secrets, form.data, form.size, pinned);
        fl_buf_free(&form);
    }
    while (secrets->bytes > FL_SECRETS_LIMIT) {
        secret *oldest = FL_OWNER(fl_list_shift(&secrets->by_age), secret, in_age);

        secrets->bytes -= sizeof *oldest + oldest->size;
        fl_list_remove(&oldest->in_bucket);
        free(oldest);
    }
    return ok;
}

/* How many bytes at the start of the text belong to a secret. */
static size_t secret_length(const fl_secrets *secrets, const char *text, size_t size)
{
    size_t longest = 0;

    fl_list_each (at, bucket_of(secrets, text)) {
        const secret *s = FL_OWNER(at, secret, in_bucket);
        size_t same = 0;

        while (same < size && same < s->size && s->text[same] == text[same])
            same++;
        const bool cut =
            same >= FL_SHORTEST_SECRET && size - same >= 3 && !memcmp(text + same, "...", 3);
        if ((same == s->size || cut) && same > longest)
            longest = same;
    }
    return longest;
}

void fl_secrets_mask(const fl_secrets *secrets, fl_buf *out, const char *text, size_t size)
{
    size_t start = 0;

    for (size_t at = 0; secrets->buckets && at + FL_SHORTEST_SECRET <= size;) {
        const size_t length = secret_length(secrets, text + at, size - at);

        if (!length) {
            at++;
            continue;
        }
        fl_buf_add(out, text + start, at - start);
        fl_buf_puts(out, "[secret]");
        start = at += length;
    }
    fl_buf_add(out, text + start, size - start);
}

void fl_secrets_free(fl_secrets *secrets)
{
    for (size_t i = 0; secrets->buckets && i < BUCKETS; i++)
        fl_list_drain (at, &secrets->buckets[i])
            free(FL_OWNER(at, secret, in_bucket));
    free(secrets->buckets);
    *secrets = (fl_secrets){0};
}

#include "kube/wire.h"

#include <pb_decode.h>
#include <string.h>

bool fl_wire_malformed(fl_error *err)
{
    return fl_bad_input(err, "malformed protobuf");
}

static FL_NOT_INLINED bool take_any(fl_slice *message, fl_wire *out, fl_error *err)
{
    pb_istream_t stream = pb_istream_from_buffer((const pb_byte_t *)message->at, message->size);
    pb_wire_type_t type;
    bool eof;

    *out = (fl_wire){.bytes = {"", 0}};
    if (!pb_decode_tag(&stream, &type, &out->number, &eof))
        return fl_wire_malformed(err);
    out->is_bytes = type == PB_WT_STRING;
    if (!(out->is_bytes || type == PB_WT_VARINT ? pb_decode_varint(&stream, &out->integer)
                                                : pb_skip_field(&stream, type)) ||
        (out->is_bytes && out->integer > stream.bytes_left))
        return fl_wire_malformed(err);
    const char *next = message->at + (message->size - stream.bytes_left);
    if (out->is_bytes)
        out->bytes = (fl_slice){next, (size_t)out->integer};
    *message = (fl_slice){next + out->bytes.size, stream.bytes_left - out->bytes.size};
    return true;
}

/* Nearly every field is a short string with a small number, and so has a byte for its tag and a
 * byte for its size. That needs none of the calls through nanopb's stream. */
bool fl_wire_take(fl_slice *message, fl_wire *out, fl_error *err)
{
    const unsigned char *head = (const unsigned char *)message->at;

    if (message->size < 2 || (head[0] & 0x87) != PB_WT_STRING || head[1] >= 0x80 ||
        head[1] > message->size - 2)
        return take_any(message, out, err);
    *out = (fl_wire){.number = head[0] >> 3,
                     .is_bytes = true,
                     .integer = head[1],
                     .bytes = {message->at + 2, head[1]}};
    *message = (fl_slice){out->bytes.at + head[1], message->size - 2 - head[1]};
    return true;
}

bool fl_wire_pair(fl_slice message, fl_wire pair[2], fl_error *err)
{
    fl_wire next;

    pair[0] = pair[1] = (fl_wire){.bytes = {"", 0}};
    while (message.size) {
        if (!fl_wire_take(&message, &next, err))
            return false;
        if (next.number == 1 || next.number == 2)
            pair[next.number - 1] = next;
    }
    return true;
}

static bool skip_magic(fl_slice *bytes)
{
    static const char magic[] = "k8s"; /* and its NUL */

    if (bytes->size < sizeof magic || memcmp(bytes->at, magic, sizeof magic) != 0)
        return false;
    *bytes = (fl_slice){bytes->at + sizeof magic, bytes->size - sizeof magic};
    return true;
}

/* A second content is refused, since a reader of a stream would have gone by the first. */
bool fl_wire_envelope(fl_slice bytes, fl_wire pair[2], fl_error *err)
{
    fl_wire next;

    if (!skip_magic(&bytes))
        return fl_wire_malformed(err);
    if (!fl_wire_pair(bytes, pair, err))
        return false;
    while (bytes.size && fl_wire_take(&bytes, &next, err))
        if (next.number == 2 && next.bytes.at != pair[1].bytes.at)
            return fl_wire_malformed(err);
    return true;
}

bool fl_wire_envelope_head(fl_slice bytes, fl_slice *size_bytes, uint64_t *size)
{
    fl_wire type;

    if (!skip_magic(&bytes) || !fl_wire_take(&bytes, &type, &(fl_error){0}) || type.number != 1 ||
        !fl_slice_starts(bytes, "\x12"))
        return false;
    pb_istream_t stream = pb_istream_from_buffer((const pb_byte_t *)bytes.at + 1, bytes.size - 1);
    const bool ok = pb_decode_varint(&stream, size);

    *size_bytes = (fl_slice){bytes.at + 1, bytes.size - 1 - stream.bytes_left};
    return ok;
}

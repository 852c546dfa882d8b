/* Turns the API server's replies into objects and errors. The decoder goes by Content-Type. */
#ifndef FL_KUBE_CODEC_H
#define FL_KUBE_CODEC_H

#include "core/ports.h"

/* One event of a watch. etcd stores no object near this size. */
enum { FL_EVENT_LIMIT = 64 << 20 };

/* The body of a 2xx reply as JSON. */
fl_json *fl_codec_body(const fl_http_reply *reply, fl_error *err);

/* The error for any other reply, and its Status if it has one. The request may be NULL. */
fl_json *fl_codec_refusal(const fl_request *request, const fl_http_reply *reply, fl_error *err);

/* The member of a list that says why an item was left out, for `skips_unusable`. */
#define FL_SKIPPED "finlua/skipped"

/* The reply to any request but a watch, in the shape that the store port promises. With an error
 * it gives the Status or NULL. */
fl_json *fl_codec_reply(const fl_request *request, const fl_http_reply *reply, fl_error *err);

typedef struct fl_frame {
    size_t size; /* taken from the input; 0 if the frame is not whole yet */
    fl_event_type type;
    fl_json *object; /* the caller's: the event's object or, with an error, its Status */
} fl_frame;

/* Reads the first event of a watch's bytes. An ERROR event is an error, and one that cannot be used
 * is FINLUA_ERR_INPUT. */
bool fl_codec_frame(const fl_request *request, bool is_protobuf, const char *bytes, size_t size,
                    fl_frame *frame, fl_error *err);

bool fl_codec_is_protobuf(const fl_http_reply *reply);

#endif

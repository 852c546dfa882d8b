/* A small HTTP server on the loop, for probes and metrics. It takes GET and HEAD alone. */
#ifndef FL_IO_LISTENER_H
#define FL_IO_LISTENER_H

#include "base/buf.h"
#include "io/loop.h"

typedef struct fl_listener fl_listener;

/* Writes plain text, and returns the status. */
typedef int (*fl_answer_fn)(void *context, const char *path, fl_buf *body);

/* `address` is HOST:PORT with a numeric host or localhost, or :PORT for every interface. */
fl_listener *fl_listener_new(fl_loop *loop, const char *address, fl_answer_fn answer, void *context,
                             fl_error *err);
int fl_listener_port(const fl_listener *listener);
void fl_listener_free(fl_listener *listener);

#endif

/* A stream of bytes. libcurl's connect-only mode brings it DNS, TLS and proxies. */
#ifndef FL_IO_STREAM_H
#define FL_IO_STREAM_H

#include "core/connections.h"
#include "io/loop.h"

fl_connection *fl_stream_open(fl_loop *loop, const fl_endpoint *endpoint,
                              fl_connection_handler handler, fl_error *err);

/* Connects nowhere. The handler's bytes are the host's addresses, with commas between them. */
fl_connection *fl_stream_look_up(fl_loop *loop, const fl_endpoint *endpoint,
                                 fl_connection_handler handler, fl_error *err);

#endif

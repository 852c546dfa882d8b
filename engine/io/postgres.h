/* A session with PostgreSQL, on libpq's asynchronous calls. A query gives a list of maps, in which
 * NULL is left out. Closing the session cancels its query on the server. */
#ifndef FL_IO_POSTGRES_H
#define FL_IO_POSTGRES_H

#include "core/connections.h"
#include "io/loop.h"

fl_connection *fl_postgres_open(fl_loop *loop, const fl_endpoint *endpoint,
                                fl_connection_handler handler, fl_error *err);

#endif

/* The HTTP port on libcurl's multi interface. */
#ifndef FL_IO_HTTP_H
#define FL_IO_HTTP_H

#include "core/ports.h"
#include "io/loop.h"

fl_http *fl_curl_new(fl_loop *loop);

#endif

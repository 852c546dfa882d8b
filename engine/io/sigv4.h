/* AWS Signature Version 4, as botocore makes it. libcurl's own is wrong in some case in every
 * version. */
#ifndef FL_IO_SIGV4_H
#define FL_IO_SIGV4_H

#include "core/ports.h"

/* Signs a request that has `aws`, and whose path and query are escaped already. `headers` has its
 * lines of "Name: value\n", with X-Amz-Content-Sha256. It gets Host and X-Amz-Date unless it has
 * them, and Authorization. */
bool fl_sigv4_sign(fl_buf *headers, const fl_http_request *request, fl_error *err);

#endif

/* The port for connections, behind the same allowed hosts as HTTP. */
#ifndef FL_IO_DIALER_H
#define FL_IO_DIALER_H

#include "core/connections.h"
#include "io/loop.h"
#include "io/outbound.h"

typedef struct fl_network {
    fl_dialer dialer;
    fl_loop *loop;
    const fl_outbound *outbound;
} fl_network;

void fl_network_init(fl_network *network, fl_loop *loop, const fl_outbound *outbound);

#endif

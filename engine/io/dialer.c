#include "io/dialer.h"

#include "base/list.h"
#include "io/libpq.h"
#include "io/postgres.h"
#include "io/stream.h"

static bool allows(const fl_dialer *dialer, const fl_endpoint *endpoint, fl_error *err)
{
    return fl_outbound_check(FL_OWNER(dialer, fl_network, dialer)->outbound, endpoint->url,
                             endpoint->proxy, err);
}

static fl_connection *dial(fl_dialer *dialer, fl_protocol protocol, const fl_endpoint *endpoint,
                           fl_connection_handler handler, fl_error *err)
{
    fl_loop *loop = FL_OWNER(dialer, fl_network, dialer)->loop;

    if (!allows(dialer, endpoint, err))
        return NULL;
    return (protocol == FL_POSTGRES ? fl_postgres_open : fl_stream_open)(loop, endpoint, handler,
                                                                         err);
}

void fl_network_init(fl_network *network, fl_loop *loop, const fl_outbound *outbound)
{
    *network =
        (fl_network){.dialer = {.allows = allows, .load_postgres = fl_libpq_load, .open = dial},
                     .loop = loop,
                     .outbound = outbound};
}

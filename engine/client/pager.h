/* One complete list, a page at a time. */
#ifndef FL_CLIENT_PAGER_H
#define FL_CLIENT_PAGER_H

#include "core/ports.h"

/* Zero it and set the first group of fields; what they point to must outlive it. */
typedef struct fl_pager {
    fl_clock *clock;
    fl_store *store;
    fl_request scope; /* as for fl_client_send */

    /* False ends the list early, and well. It may not stop the pager. */
    bool (*item)(struct fl_pager *pager, const fl_json *object);

    /* `err` is NULL on success. It may be called before fl_pager_start returns. */
    void (*done)(struct fl_pager *pager, const fl_error *err);

    fl_call *call; /* cancel it to stop */
} fl_pager;

void fl_pager_start(fl_pager *pager);

#endif

/* A profile made ready for requests: the server's address, TLS material and credentials. What
 * comes from files is read again every minute and after a 401. All of it stays in memory. */
#ifndef FL_KUBE_ACCESS_H
#define FL_KUBE_ACCESS_H

#include "core/ports.h"

typedef struct fl_access {
    fl_json *profile;
    const fl_json *cluster, *user; /* no user over plain HTTP, as with kubectl */
    char *server;                  /* no slash at its end */
    char *shown;                   /* the server, for messages */
    fl_buf ca, certificate, key, token;
    fl_buf headers; /* the ones that never change */
    double read_at;
} fl_access;

/* Takes the profile over and checks it. Free the access whatever happens. */
bool fl_access_init(fl_access *access, fl_json *profile, double now, fl_error *err);
void fl_access_free(fl_access *access);

/* Reads the files again if `forced` or due. A file that cannot be read keeps its last value.
 * Says whether the credentials changed. */
bool fl_access_refresh(fl_access *access, double now, bool forced);

/* The credential plugin's configuration, if it is what authenticates us. */
const fl_json *fl_access_plugin(const fl_access *access);

/* A token goes into a header, so it must be one word. */
bool fl_check_token(const char *token, fl_error *err);

#endif

/* The exec credential plugin protocol, v1 and v1beta1. */
#ifndef FL_KUBE_PLUGIN_H
#define FL_KUBE_PLUGIN_H

#include "kube/access.h"

/* Checks the access's plugin configuration. */
bool fl_plugin_check(const fl_access *access, fl_error *err);

/* Starts the plugin. Give what comes of it to fl_plugin_read. */
fl_call *fl_plugin_run(const fl_access *access, fl_spawner *spawner, fl_log *log, fl_exited_fn done,
                       void *context);

/* The ExecCredential's status, and when it expires in seconds since 1970 (infinite for never). */
fl_json *fl_plugin_read(const fl_access *access, const fl_error *failure, const fl_buf *output,
                        double *expires, fl_error *err);

#endif

/* How to reach a cluster. A profile is a JSON map, whichever way it was made:
 *
 *   cluster, user   those entries of a kubeconfig, with paths that need no base
 *   origin          where it came from, for messages
 *   namespace       in a Pod, the Pod's own
 */
#ifndef FL_KUBE_PROFILE_H
#define FL_KUBE_PROFILE_H

#include "base/json.h"

/* As kubectl looks: `path` if given, else the files in KUBECONFIG, else ~/.kube/config, else the
 * Pod's service account. Either argument may be NULL. With none of these it fails. */
fl_json *fl_profile_find(const char *path, const char *context, fl_error *err);

/* From PEM text and a token in memory. All but the server may be NULL. */
fl_json *fl_profile_make(const char *server, const char *ca, const char *certificate,
                         const char *key, const char *token, fl_error *err);

#endif

/* Kubernetes' protobuf for metadata, decoded into the JSON that the server would have sent. */
#ifndef FL_KUBE_PROTOBUF_H
#define FL_KUBE_PROTOBUF_H

#include "core/ports.h"

/* A PartialObjectMetadata, a list of them, or a Status, in its "k8s\0" envelope. */
fl_json *fl_protobuf_object(const char *bytes, size_t size, fl_detail detail, fl_error *err);

/* One frame of a watch, without its length, as {type, object}. */
fl_json *fl_protobuf_event(const char *bytes, size_t size, fl_detail detail, fl_error *err);

#endif

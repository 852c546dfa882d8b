/* Files of YAML or JSON documents, read as kubectl reads them. */
#ifndef FL_BASE_DOCUMENTS_H
#define FL_BASE_DOCUMENTS_H

#include "base/json.h"
#include "base/log.h"

/* What aliases may copy in one document, counting each value as 64 bytes plus its text. */
enum { FL_YAML_ALIAS_LIMIT = 64 << 20 };

/* For each token, libyaml goes through all that is open. */
enum { FL_YAML_DEPTH_LIMIT = 1000 };

typedef struct fl_documents {
    const char *name; /* for messages */
    fl_log *log;      /* hears of repeated keys; may be NULL */

    /* Takes over each document that is not empty. Its error gets the name and line added. */
    bool (*visit)(void *context, fl_json *document, fl_error *err);
    void *context;
} fl_documents;

/* The bytes are UTF-8, or UTF-16 with a byte-order mark. Errors start with "name: line N". */
bool fl_documents_read(const fl_documents *reader, const char *bytes, size_t size, fl_error *err);

/* The only document of a file; an empty map if it has none. */
fl_json *fl_document_read(const char *name, const char *bytes, size_t size, fl_error *err);

/* Appends one YAML document, with its "---". Strings stay strings for any reader. */
bool fl_yaml_write(fl_buf *out, const fl_json *value, fl_error *err);

/* For documents.c: the YAML half, on UTF-8 text. Errors start with "line N". */
bool fl_yaml_read(const fl_documents *reader, const char *text, size_t size, fl_error *err);

#endif

/* Reading users' files. */
#ifndef FL_BASE_FILE_H
#define FL_BASE_FILE_H

#include "base/buf.h"

enum { FL_FILE_LIMIT = 256 << 20 };

/* Appends the file's bytes. The error names the path. */
bool fl_file_read(fl_buf *out, const char *path, fl_error *err);

/* Appends bytes as UTF-8 without a byte-order mark. A mark makes them UTF-16. */
bool fl_file_decode(fl_buf *out, const char *bytes, size_t size, fl_error *err);

/* fl_file_read, then fl_file_decode. */
bool fl_file_read_text(fl_buf *out, const char *path, fl_error *err);

/* Appends `path`, taken as relative to the folder of the file `beside`. */
void fl_path_beside(fl_buf *out, const char *beside, const char *path);

#endif

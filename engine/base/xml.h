/* Reading XML, with expat, and escaping text for it. A DOCTYPE is refused, so there are no entities
 * but XML's own. */
#ifndef FL_BASE_XML_H
#define FL_BASE_XML_H

#include "base/buf.h"

enum { FL_XML_SIZE_LIMIT = 64 << 20, FL_XML_DEPTH_LIMIT = 128 };

/* Appends the document as a run of C strings, each of which begins with one of these. An element's
 * name has no namespace prefix. An attribute's name is followed by a string with its value. The end
 * of an element has all the text that is directly inside it. */
enum { FL_XML_START = '<', FL_XML_ATTRIBUTE = '=', FL_XML_END = '>' };
bool fl_xml_flatten(fl_buf *out, const char *bytes, size_t size, fl_error *err);

/* Appends the text as that of an element or an attribute. False if XML cannot hold it. */
bool fl_xml_escape(fl_buf *out, const char *bytes, size_t size);

bool fl_xml_is_name(const char *bytes, size_t size);

#endif

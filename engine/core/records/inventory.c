#include "core/records/inventory.h"

#include "base/text.h"
#include "core/records/fields.h"

static const fl_record_field INVENTORY[] = {
    {"key", FL_RECORD_TEXT, FL_READS_EMPTY},       {"atMs", FL_RECORD_INTEGER, FL_READS_EMPTY},
    {"dueMs", FL_RECORD_INTEGER, FL_READS_EMPTY},  {"problem", FL_RECORD_TEXT, FL_READS_EMPTY},
    {"count", FL_RECORD_INTEGER, FL_LEFT_OUT},     {"names", FL_RECORD_TEXTS, FL_READS_EMPTY},
    {"suspects", FL_RECORD_TEXTS, FL_READS_EMPTY}, {0}};

fl_json *fl_inventory_new(const fl_json *fields)
{
    fl_json *record = fl_record_new();
    bool ok = record != NULL;

    for (const fl_record_field *field = INVENTORY; field->name; field++)
        ok = ok && fl_json_copy_member(record, fields, field->name);
    return fl_json_keep_if(record, ok && fl_record_check_fields(record, INVENTORY));
}

fl_json *fl_inventories_read(const fl_json *annotations)
{
    fl_json *all = fl_json_new_object();
    bool ok = all != NULL;

    fl_json_each (annotation, annotations) {
        fl_error err = {0};

        if (!ok || !fl_text_starts(fl_json_key(annotation), FL_INVENTORY_PREFIX))
            continue;
        fl_auto_json *record = fl_record_parse(fl_json_string(annotation), INVENTORY, &err);
        ok = fl_json_get_int(record, "v") == FL_RECORD_VERSION
                 ? fl_json_set(all, fl_json_key(annotation), fl_json_copy(record))
                 : err.status != FINLUA_ERR_MEMORY;
    }
    return fl_json_keep_if(all, ok);
}

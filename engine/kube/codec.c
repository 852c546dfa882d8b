#include "kube/codec.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "kube/protobuf.h"
#include "kube/sift.h"
#include "object/meta.h"

static bool has_type(const fl_http_reply *reply, const char *type)
{
    char value[128];

    fl_http_header(reply, "content-type", value, sizeof value);
    return strncasecmp(value, type, strlen(type)) == 0;
}

bool fl_codec_is_protobuf(const fl_http_reply *reply)
{
    return has_type(reply, "application/vnd.kubernetes.protobuf");
}

/* A reply that we cannot use says nothing on whether the request took effect, so it is a fault of
 * the network. An event is not: a watch from the same place would meet it again. */
static bool unusable(bool is_event, fl_error *err)
{
    if (err->status == FINLUA_ERR_MEMORY)
        return false;
    err->status = is_event ? FINLUA_ERR_INPUT : FINLUA_ERR_NETWORK;
    return fl_fail_in(err, "%s cannot be used",
                      is_event ? "an event from the API server" : "the API server's reply");
}

/* With `problem`, an item that is not JSON is null. */
static fl_json *decode(const fl_http_reply *reply, fl_detail detail, const char **problem,
                       fl_error *err)
{
    const char *bytes = fl_buf_text(reply->body);
    fl_json *body = NULL;
    char type[128];

    if (fl_codec_is_protobuf(reply)) {
        body = fl_protobuf_object(bytes, reply->body->size, detail, err);
    } else if (has_type(reply, "application/json")) {
        body = fl_json_parse_reply(bytes, reply->body->size, problem, err);
    } else {
        fl_http_header(reply, "content-type", type, sizeof type);
        fl_error_set(err, FINLUA_ERR_INPUT, "its Content-Type is \"%s\"", type);
    }
    if (!body)
        unusable(false, err);
    return body;
}

fl_json *fl_codec_body(const fl_http_reply *reply, fl_error *err)
{
    return decode(reply, FL_FULL, NULL, err);
}

static bool is_status(const fl_json *body)
{
    return strcmp(fl_meta_string(body, FL_META_kind), "Status") == 0 &&
           strcmp(fl_meta_string(body, FL_META_api_version), "v1") == 0;
}

/* A webhook can deny with any code, so a code counts only if the Status looks like the server's
 * own. */
static finlua_status classify(const fl_request *request, int code, const fl_json *status)
{
    const fl_json *details = fl_json_get(status, "details");
    const fl_json *causes = fl_json_get(details, "causes");
    const char *name = fl_json_get_string(details, "name");

    if (!request || fl_text_starts(fl_json_get_string(status, "message"), "admission webhook "))
        return FINLUA_ERR_REFUSED;
    if (code == 404 && *name && fl_text_equal(name, request->name))
        return FINLUA_ERR_NOT_FOUND;
    if (code == 404 && !*name && !request->subresource)
        return FINLUA_ERR_UNKNOWN_KIND;
    if (code == 409 && strcmp(fl_json_get_string(status, "reason"), "Conflict") == 0)
        return FINLUA_ERR_CONFLICT;

    /* A failed test of a JSON Patch has no cause; validation and policies have. */
    if (code == 422 && request->verb == FL_PATCH && request->patch_type == FL_PATCH_JSON &&
        details && !fl_json_first(causes))
        return FINLUA_ERR_CONFLICT;
    if (code == 410 || (code == 504 && fl_json_find(causes, "reason", "ResourceVersionTooLarge")))
        return FINLUA_ERR_EXPIRED;
    return FINLUA_ERR_REFUSED;
}

/* When a patch does not fit its type, the server quotes the whole patched object, Secrets too. */
static void drop_echo(fl_json *holder)
{
    static const char mark[] = "Invalid value: \"";
    const char *rest = fl_json_get_string(holder, "message");
    fl_auto_buf kept = {0};

    for (const char *at = rest; (at = strstr(at, mark));) {
        at += strlen(mark);
        if (*at != '{' && *at != '[' && !fl_text_starts(at, "map["))
            continue;
        fl_buf_printf(&kept, "%.*s...", (int)(at - rest), rest);
        while (*at && *at != '"')
            at += *at == '\\' && at[1] ? 2 : 1;
        rest = at;
    }
    /* The JSON reader of older servers adds the text around the fault. */
    const char *excerpt = strstr(rest, ", error found in #");
    if (kept.size || kept.failed || excerpt) {
        fl_buf_printf(&kept, "%.*s", (int)(excerpt ? (size_t)(excerpt - rest) : strlen(rest)),
                      rest);
        if (kept.failed || !fl_json_set_string(holder, "message", kept.data))
            fl_json_remove(holder, "message");
    }
}

static void read_status(const fl_request *request, int code, fl_json *status, fl_error *err)
{
    drop_echo(status);
    fl_json_each (cause, fl_json_get(fl_json_get(status, "details"), "causes"))
        drop_echo(cause);

    const char *message = fl_json_get_string(status, "message");
    if (code == 401)
        message = "the API server did not accept our credentials (401 Unauthorized)";
    fl_error_set(err, classify(request, code, status), "%s",
                 *message ? message : "no reason given");
    fl_error_set_code(err, code, fl_json_get_string(status, "reason"));
}

fl_json *fl_codec_refusal(const fl_request *request, const fl_http_reply *reply, fl_error *err)
{
    fl_json *status = fl_codec_body(reply, err);
    char start[200];

    status = fl_json_keep_if(status, is_status(status));
    if (status) {
        read_status(request, reply->status, status, err);
        return status;
    }
    fl_text_copy(start, sizeof start,
                 has_type(reply, "text/plain") ? fl_buf_text(reply->body) : "");
    fl_error_set(err, classify(request, reply->status, NULL), "the API server answered %d%s%.*s",
                 reply->status, *start ? ": " : "", (int)strcspn(start, "\r\n"), start);
    return fl_error_set_code(err, reply->status, "");
}

static bool stamp(fl_json *object, const fl_request *request, fl_error *err)
{
    const char *kind = fl_meta_string(object, FL_META_kind);

    if (!fl_json_is(object, FL_JSON_OBJECT))
        return fl_bad_input(err, "it has %s in place of an object", fl_json_describe(object));
    if ((!*kind || strcmp(kind, "PartialObjectMetadata") == 0) &&
        (!fl_json_set_string(object, "apiVersion", request->kind->api_version) ||
         !fl_json_set_string(object, "kind", request->kind->kind)))
        return fl_no_memory(err);
    if (request->metadata_only)
        fl_object_trim(object);
    return true;
}

static bool check_type(const fl_json *body, fl_error *err)
{
    return (*fl_meta_string(body, FL_META_kind) && *fl_meta_string(body, FL_META_api_version)) ||
           fl_bad_input(err, "it has no kind or no apiVersion");
}

static bool check_identity(const fl_json *object, fl_error *err)
{
    static const fl_field marks[] = {FL_META_uid, FL_META_creation_timestamp, FL_META_name,
                                     FL_META_generate_name};

    for (size_t i = 0; i < FL_COUNT(marks); i++)
        if (*fl_meta_string(object, marks[i]))
            return true;
    return fl_bad_input(err,
                        "its metadata has none of uid, creationTimestamp, name and generateName");
}

static bool shape_items(fl_json *list, const fl_request *request, const char *problem,
                        fl_error *err)
{
    fl_json *items = fl_json_get(list, "items");
    size_t number = 0;

    fl_json_remove(list, FL_SKIPPED);
    fl_json_each (item, items) {
        number++;
        if (stamp(item, request, err) && check_identity(item, err))
            continue;
        if (err->status == FINLUA_ERR_MEMORY)
            return false;
        if (problem && fl_json_is_nil(item))
            fl_error_set(err, FINLUA_ERR_INPUT, "not valid JSON: %s", problem);
        fl_error_wrap(err, "item %zu", number);
        if (!request->skips_unusable)
            return false;
        if (!fl_json_set_string(list, FL_SKIPPED, err->message))
            return fl_no_memory(err);
        fl_json_free(fl_json_detach(items, item));
        err->status = FINLUA_OK;
    }
    return true;
}

static bool shape_list(fl_json *list, const fl_request *request, const char *problem, fl_error *err)
{
    const fl_json *items = fl_json_get(list, "items");
    fl_auto_buf kind = {0};

    /* Anything else could pass for an empty list. */
    if (!fl_json_is(items, FL_JSON_ARRAY) &&
        !(fl_json_is_nil(items) && fl_text_ends(fl_meta_string(list, FL_META_kind), "List")))
        return fl_bad_input(err, "it is not a list");
    if (!shape_items(list, request, problem, err))
        return false;
    fl_buf_printf(&kind, "%sList", request->kind->kind);
    return (!kind.failed && fl_json_ensure(list, "items", FL_JSON_ARRAY) &&
            fl_json_set_string(list, "kind", kind.data) &&
            fl_json_set_string(list, "apiVersion", request->kind->api_version)) ||
           fl_no_memory(err);
}

/* Some aggregated servers answer a delete with a Status that does not say that it is one. */
static bool is_bare_success(const fl_json *body, const fl_request *request)
{
    return (request->verb == FL_DELETE || request->verb == FL_DELETE_COLLECTION) &&
           !fl_json_get(body, "kind") && strcmp(fl_json_get_string(body, "status"), "Success") == 0;
}

static bool shape(fl_json *body, const fl_request *request, const char *problem, fl_error *err)
{
    const bool reads_one =
        request->verb == FL_GET || request->verb == FL_PATCH || request->verb == FL_UPDATE;

    if (request->subresource && !request->metadata_only)
        return true;
    if (is_bare_success(body, request))
        return (fl_json_set_string(body, "kind", "Status") &&
                fl_json_set_string(body, "apiVersion", "v1")) ||
               fl_no_memory(err);
    if (!check_type(body, err))
        return false;
    if (request->verb == FL_LIST)
        return shape_list(body, request, problem, err);
    if (!reads_one && (is_status(body) || request->verb == FL_DELETE_COLLECTION))
        return true;
    return stamp(body, request, err) && (!reads_one || check_identity(body, err));
}

fl_json *fl_codec_reply(const fl_request *request, const fl_http_reply *reply, fl_error *err)
{
    const char *problem = NULL;

    err->status = FINLUA_OK;
    if (reply->status / 100 != 2)
        return fl_codec_refusal(request, reply, err);
    if (request->subresource && !request->metadata_only &&
        !has_type(reply, "application/json")) /* such as a log */
        return fl_json_made(fl_json_new_text(fl_buf_text(reply->body), reply->body->size), err);
    if (request->verb == FL_LIST && request->sieve.keeps && !request->sieve.most &&
        fl_codec_is_protobuf(reply))
        fl_sift(&(fl_sifter){.kind = request->kind, .sieve = request->sieve}, reply->body);
    fl_json *body =
        decode(reply, request->detail,
               request->verb == FL_LIST && request->skips_unusable ? &problem : NULL, err);
    return fl_json_keep_if(body,
                           body && (shape(body, request, problem, err) || unusable(false, err)));
}

/* The first frame's event; NULL with `*taken` 0 if it is not whole yet. */
static bool cut_frame(bool is_protobuf, fl_detail detail, const char *bytes, size_t size,
                      size_t *taken, fl_json **event, fl_error *err)
{
    size_t length = size;

    if (is_protobuf && size >= 4) {
        const unsigned char *head = (const unsigned char *)bytes;

        length = (size_t)head[0] << 24 | (size_t)head[1] << 16 | (size_t)head[2] << 8 | head[3];
        *taken = size - 4 >= length ? 4 + length : 0;
    } else if (!is_protobuf) {
        const size_t blank = strspn(bytes, " \r\n");
        const char *end = memchr(bytes + blank, '\n', size - blank);

        *taken = end ? (length = (size_t)(end + 1 - bytes)) : 0;
    }
    if (length > FL_EVENT_LIMIT)
        return fl_bad_input(err, "it is larger than %d MiB", FL_EVENT_LIMIT >> 20);
    if (*taken)
        *event = is_protobuf ? fl_protobuf_event(bytes + 4, length, detail, err)
                             : fl_json_parse_reply(bytes, length, NULL, err);
    return !*taken || *event;
}

bool fl_codec_frame(const fl_request *request, bool is_protobuf, const char *bytes, size_t size,
                    fl_frame *frame, fl_error *err)
{
    fl_json *event = NULL;

    *frame = (fl_frame){0};
    if (!cut_frame(is_protobuf, request->detail, bytes, size, &frame->size, &event, err))
        return unusable(true, err);
    if (!event)
        return true;

    const char *type = fl_json_get_string(event, "type");
    const bool is_error = strcmp(type, "ERROR") == 0;
    while (fl_event_name(frame->type) && strcmp(fl_event_name(frame->type), type) != 0)
        frame->type++;
    frame->object = fl_json_detach(event, fl_json_get(event, "object"));
    bool ok = false;
    if (is_error)
        read_status(request, (int)fl_json_get_int(frame->object, "code"), frame->object, err);
    else if (!fl_event_name(frame->type))
        fl_error_set(err, FINLUA_ERR_INPUT, "it has the type \"%s\"", type);
    else
        ok = stamp(frame->object, request, err) &&
             (frame->type == FL_BOOKMARK || check_identity(frame->object, err));
    fl_json_free(event);
    frame->object = fl_json_keep_if(frame->object, ok || is_error);
    return ok || (!is_error && unusable(true, err));
}

/* The public client, on the real API server. */
#include <stdio.h>

#include "test.h"

typedef struct stage {
    finlua_client *client;
    finlua_object *space;
    finlua_request maps;
    char seen[32];
} stage;

static finlua_object *create(stage *s, const finlua_request *request, const char *text)
{
    finlua_object *object = object_from(text), *reply = NULL;

    assert_ok(finlua_client_create(s->client, request, object, &reply, NULL));
    finlua_object_free(object);
    return reply;
}

static void open_stage(stage *s)
{
    const char *folder = getenv("FINLUA_TEST_CLUSTER");
    char path[4096];

    if (!folder)
        skip();
    snprintf(path, sizeof path, "%s/kubeconfig", folder);
    assert_ok(
        finlua_client_new(&(finlua_cluster){.size = sizeof(finlua_cluster), .kubeconfig = path},
                          NULL, NULL, &s->client, NULL));
    s->maps = (finlua_request){.size = sizeof s->maps, .resource = "ns"};
    s->space = create(s, &s->maps, "metadata: { generateName: c- }");
    s->maps.resource = "cm";
    s->maps.ns = finlua_object_get_name(s->space);
    finlua_object_free(
        create(s, &s->maps, "{ metadata: { name: a, finalizers: [a.io/k] }, data: { k: v } }"));
    finlua_object_free(create(s, &s->maps, "metadata: { name: b, labels: { l: v } }"));
}

static void close_stage(stage *s)
{
    finlua_object_free(s->space);
    assert_ok(finlua_client_free(s->client));
}

static bool note(void *context, const finlua_object *object)
{
    stage *s = context;

    s->seen[strlen(s->seen)] = *finlua_object_get_name(object);
    return true;
}

static bool note_one_event(void *context, finlua_event_type type, const finlua_object *object)
{
    assert_int_equal(type, FINLUA_EVENT_ADDED);
    assert_int_equal(finlua_client_free(((stage *)context)->client), FINLUA_ERR_MISUSE);
    return !note(context, object);
}

static void it_reads(void **state)
{
    stage s = {0};
    finlua_object *reply;
    finlua_error error;

    (void)state;
    open_stage(&s);
    finlua_request request = s.maps;
    assert_int_equal(finlua_client_get(s.client, &request, &reply, &error), FINLUA_ERR_INPUT);
    assert_contains(error.message, "name is required");
    request.name = "none";
    assert_int_equal(finlua_client_get(s.client, &request, &reply, &error), FINLUA_ERR_NOT_FOUND);
    for (int whole = 0; whole < 2; whole++) {
        request.name = "a", request.whole = whole;
        assert_ok(finlua_client_get(s.client, &request, &reply, NULL));
        assert_string_equal(finlua_object_get_kind(reply), "ConfigMap");
        assert_owned(finlua_object_get_member(reply, "data"), whole ? "{\"k\":\"v\"}" : "null");
        finlua_object_free(reply);
    }
    request = s.maps, request.limit = 1;
    assert_ok(finlua_client_list(s.client, &request, &reply, NULL));
    assert_true(*finlua_object_get_continue(reply));
    note(&s, finlua_object_next_item(reply, NULL));
    finlua_object_free(reply);
    assert_ok(finlua_client_each(s.client, &request, note, &s, NULL));
    request = s.maps, request.label_selector = "l";
    assert_ok(finlua_client_watch(s.client, &request, note_one_event, &s, NULL));
    assert_string_equal(s.seen, "aabb");
    close_stage(&s);
}

static void it_writes(void **state)
{
    stage s = {0};
    finlua_object *reply;
    finlua_error error;
    bool pending = false;

    (void)state;
    open_stage(&s);
    finlua_request request = s.maps;
    request.name = "a", request.whole = true;
    assert_int_equal(
        finlua_client_patch(s.client, &request, "{\"data\":{\"?\":\"\"}}", NULL, &error),
        FINLUA_ERR_REFUSED);
    assert_string_equal(error.reason, "Invalid");
    assert_contains(finlua_client_last_status(s.client), "\"causes\"");
    assert_ok(finlua_client_patch(s.client, &request, "{\"data\":null}", &reply, NULL));
    assert_ok(finlua_object_set_labels(reply, "{\"x\":\"y\"}", NULL));
    assert_ok(finlua_client_update(s.client, &s.maps, reply, NULL, NULL));
    assert_int_equal(finlua_client_update(s.client, &s.maps, reply, NULL, NULL),
                     FINLUA_ERR_CONFLICT);
    finlua_object_free(reply);

    request.precondition_uid = "another";
    assert_int_equal(finlua_client_delete(s.client, &request, NULL, NULL), FINLUA_ERR_CONFLICT);
    request.precondition_uid = NULL;
    assert_ok(finlua_client_delete(s.client, &request, &pending, NULL));
    assert_true(pending);
    request = s.maps;
    assert_int_equal(finlua_client_delete_collection(s.client, &request, NULL), FINLUA_ERR_INPUT);
    request.all = true;
    assert_ok(finlua_client_delete_collection(s.client, &request, NULL));
    assert_ok(finlua_client_each(s.client, &s.maps, note, &s, NULL));
    assert_string_equal(s.seen, "a");
    close_stage(&s);
}

static void note_change(void *context, finlua_event_type type, const finlua_object *object,
                        const finlua_object *old)
{
    stage *s = context;

    assert_true(!old == (type != FINLUA_EVENT_MODIFIED));
    s->seen[strlen(s->seen)] = "+~-"[type];
    note(s, object);
}

static void an_informer_follows_changes(void **state)
{
    stage s = {0};
    finlua_informer *informer;
    finlua_object *reply;

    (void)state;
    open_stage(&s);
    assert_ok(finlua_informer_new(s.client, &s.maps, note_change, &s, &informer, NULL));
    assert_false(finlua_informer_is_synced(informer));
    assert_ok(finlua_informer_list(informer, NULL, "l=v", &reply, NULL));
    assert_string_equal(finlua_object_get_name(finlua_object_next_item(reply, NULL)), "b");
    finlua_object_free(reply);
    for (const char *const *name = (const char *const[]){"a", "b", NULL}; *name; name++) {
        finlua_request request = s.maps;

        request.name = *name;
        assert_ok(finlua_client_delete(s.client, &request, NULL, NULL));
    }
    for (int i = 0; i < 3000 && strlen(s.seen) < 8; i++)
        assert_ok(finlua_client_wait(s.client, 0.01, NULL));
    assert_string_equal(s.seen, "+a+b~a-b");
    assert_int_equal(finlua_informer_get(informer, NULL, "b", &reply, NULL), FINLUA_ERR_NOT_FOUND);
    close_stage(&s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(it_reads), cmocka_unit_test(it_writes),
                                       cmocka_unit_test(an_informer_follows_changes)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}

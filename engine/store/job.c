/* A job carries out one request on a host's rows, over as many turns of the loop as that takes.
 *
 * A list goes in short stretches. With rows that are slow to reach, any request is carried out as
 * if they were at hand. If it meets one that is not, the job reads that page and carries the
 * request out again. Its write, of which there is at most one, is then sent, and is published once
 * it is made. Jobs that may write the same row take turns, so that watches see its changes in
 * order. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "object/meta.h"
#include "store/internal.h"

enum { ROWS_A_PAGE = 500, PATIENCE_SECONDS = 60, MOST_CONFLICTS = 5 };

typedef struct page {
    struct page *next;
    fl_table *table;
    size_t limit;
    fl_json *rows;         /* keys and texts by turns; NULL until it is read */
    const fl_json *cursor; /* the key that was given last */
    bool is_last;
    char from[];
} page;

typedef struct fl_job {
    fl_call call;
    fl_link link;
    fl_memory *memory;
    fl_table *table;
    fl_request *request; /* NULL for one that announces its row */
    fl_handler handler;  /* zeroed once nobody waits for it */
    fl_timer timer;
    fl_call *asking; /* the host */
    page *pages;     /* the newest first */
    fl_json *reply;
    int64_t count; /* of the items of a list so far */

    fl_map_node node;        /* among the writers; its key is NULL if it is none */
    struct fl_job *follower; /* the next that writes the row */
    fl_buf row, key; /* "RESOURCE KEY", and the key of the row that it writes or announces */
    fl_json *write;  /* until that is sent */
    fl_change *change;
    int conflicts;
} fl_job;

static void run(fl_timer *timer);

static void run_soon(fl_job *job)
{
    fl_timer_start(job->memory->clock, &job->timer, 0, run);
}

/* Turns */

static fl_job *first_writer(const fl_job *job)
{
    fl_map_node *node = job->node.key ? fl_map_find(&job->memory->writers, job->node.key) : NULL;

    return node ? FL_OWNER(node, fl_job, node) : NULL;
}

static bool queue_up(fl_job *job)
{
    fl_buf_printf(&job->row, "%s %s", job->table->kind->name, fl_buf_text(&job->key));
    if (job->row.failed || job->key.failed)
        return false;
    job->node.key = job->row.data;

    fl_job *last = first_writer(job);
    if (!last)
        run_soon(job);
    while (last && last->follower)
        last = last->follower;
    return last ? (last->follower = job) != NULL : fl_map_insert(&job->memory->writers, &job->node);
}

static void leave_queue(fl_job *job)
{
    fl_job *at = first_writer(job);

    if (at == job) {
        fl_map_remove(&job->memory->writers, &job->node);
        if (job->follower && fl_map_insert(&job->memory->writers, &job->follower->node))
            run_soon(job->follower);
    }
    for (; at; at = at->follower)
        if (at->follower == job)
            at->follower = job->follower;
    job->node.key = NULL;
    job->follower = NULL;
}

/* Ending */

static void drop_pages(page **pages)
{
    for (page *p = *pages; p; p = *pages) {
        *pages = p->next;
        fl_json_free(p->rows);
        free(p);
    }
}

static void free_job(fl_job *job)
{
    leave_queue(job);
    fl_list_remove(&job->link);
    fl_timer_stop(job->memory->clock, &job->timer);
    fl_call_cancel(&job->asking);
    drop_pages(&job->pages);
    fl_request_free(job->request);
    fl_json_free(job->reply);
    fl_json_free(job->write);
    if (job->change)
        fl_change_free(job->change);
    fl_buf_free(&job->row);
    fl_buf_free(&job->key);
    free(job);
}

/* A write that the host has may land all the same, so its answer is still awaited. */
static void cancel(fl_call *call)
{
    fl_job *job = FL_OWNER(call, fl_job, call);

    if (!job->change || !job->asking || !job->memory->backing.slow->give_up(job->asking)) {
        free_job(job);
        return;
    }
    job->handler = (fl_handler){0};
    fl_timer_stop(job->memory->clock, &job->timer);
    leave_queue(job);
}

static void finish(fl_job *job, const fl_error *err)
{
    const fl_handler handler = job->handler;
    fl_memory *memory = job->memory;
    fl_json *reply = fl_json_keep_if(job->reply, !err);

    /* What the row was before is not known, and some watches cannot do without that. */
    if (!job->request)
        fl_memory_expire(memory, job->table, !err || job->change);
    if (!job->request && err && err->code != 409)
        fl_logf(memory->log, FINLUA_ERROR, FL_NO_SUBJECT, "%s", err->message);
    job->reply = NULL;
    cancel(&job->call);
    if (handler.done)
        handler.done(handler.context, err, reply);
    else
        fl_json_free(reply);
}

static void fail(fl_job *job, const char *doing, const fl_error *told)
{
    fl_error copy = *told, err;

    fl_backing_blame(job->table, doing, told->status, &copy, &err);
    finish(job, told->status == FINLUA_ERR_MEMORY ? told : &err);
}

static void time_out(fl_timer *timer)
{
    fl_job *job = FL_OWNER(timer, fl_job, timer);
    fl_error err;

    fl_error_set(&err, FINLUA_ERR_REFUSED, "it has not answered for %d s", PATIENCE_SECONDS);
    fail(job, job->change ? "write" : "read", &err);
}

static void ask(fl_job *job, fl_json *request,
                void (*done)(void *job, const fl_error *err, fl_json *answer))
{
    fl_slow_rows *rows = job->memory->backing.slow;
    fl_error err;

    fl_timer_start(job->memory->clock, &job->timer, PATIENCE_SECONDS, time_out);
    if ((job->asking = rows->send(rows, request, (fl_handler){.done = done, .context = job})))
        return;
    fl_error_no_memory(&err);
    finish(job, &err);
}

/* Writing */

bool fl_job_write(fl_job *job, fl_table *table, const char *key, const fl_json *object,
                  fl_change *change)
{
    char *text = change->type == FL_DELETED ? NULL : fl_json_print(object);
    fl_json *write = fl_json_new_object();

    fl_buf_free(&job->key);
    fl_buf_puts(&job->key, key);
    job->write = fl_json_keep_if(
        write,
        !job->key.failed && fl_json_set_string(write, "resource", table->kind->name) &&
            fl_json_set_string(write, "key", key) &&
            (change->type == FL_ADDED || fl_json_set_string(write, "old", table->held_text)) &&
            (change->type == FL_DELETED || (text && fl_json_set_string(write, "json", text))));
    free(text);
    if (job->write) {
        job->change = change;
        job->memory->reserved = change->version;
    }
    return job->write;
}

/* Somebody else has written the row since it was read. The API server too then starts over, and
 * refuses only a request whose own conditions no longer hold. */
static void start_over(fl_job *job)
{
    drop_pages(&job->pages);
    fl_change_free(job->change);
    fl_json_free(job->reply);
    job->change = NULL;
    job->reply = NULL;
    run_soon(job);
}

static void on_written(void *context, const fl_error *err, fl_json *answer)
{
    fl_job *job = context;
    fl_memory *memory = job->memory;
    const bool is_late = !job->node.key;

    job->asking = NULL;
    fl_json_free(answer);
    if (err && err->status == FINLUA_ERR_CONFLICT && job->request && !is_late &&
        job->conflicts++ < MOST_CONFLICTS) {
        start_over(job);
        return;
    }
    if (!err && !is_late) {
        if (job->change->type == FL_DELETED)
            fl_backing_note_removed(job->table, job->key.data);
        fl_memory_publish(memory, job->change);
        job->change = NULL;
    } else if (!err || (job->request && err->status != FINLUA_ERR_CONFLICT &&
                        job->change->type != FL_ADDED)) {
        fl_job_announce(memory, job->table, job->key.data); /* only a read can tell what it holds */
    }
    if (err)
        fail(job, "write", err);
    else
        finish(job, NULL);
}

/* Reading */

static const fl_json *next_key(const fl_json *key)
{
    return fl_json_next(fl_json_next(key));
}

finlua_status fl_job_read(fl_job *job, fl_table *table, const char *from, const char **key,
                          const char **json)
{
    for (page *p = job->pages; p; p = p->next) {
        if (p->table != table || !p->rows || strcmp(p->from, from) > 0)
            continue;
        const fl_json *at = p->cursor && strcmp(fl_json_string(p->cursor), from) < 0
                                ? p->cursor
                                : fl_json_first(p->rows);

        while (at && strcmp(fl_json_string(at), from) < 0)
            at = next_key(at);
        if (at) {
            *key = fl_json_string(p->cursor = at);
            *json = fl_json_string(fl_json_next(at));
        }
        if (at || p->is_last)
            return FINLUA_OK;
    }
    const bool is_list = job->request && job->request->verb == FL_LIST;
    page *wanted = calloc(1, sizeof *wanted + strlen(from) + 1);
    if (!wanted)
        return FINLUA_ERR_MEMORY;
    if (is_list)
        drop_pages(&job->pages); /* it never goes back */
    stpcpy(wanted->from, from);
    wanted->table = table;
    wanted->limit = is_list || table != job->table ? ROWS_A_PAGE : 1;
    wanted->next = job->pages;
    job->pages = wanted;
    return FL_NOT_AT_HAND;
}

static bool check_order(const page *p, fl_error *err)
{
    const char *least = p->from;
    size_t count = 0;

    for (const fl_json *at = fl_json_first(p->rows); at;
         least = fl_json_string(at), at = next_key(at))
        if (strcmp(fl_json_string(at), least) < (count++ ? 1 : 0))
            return fl_fail(err, FINLUA_ERR_REFUSED,
                           "it gave the key \"%s\" after \"%s\", and not in byte order",
                           fl_json_string(at), least);
    return true;
}

static void on_read(void *context, const fl_error *failure, fl_json *rows)
{
    fl_job *job = context;
    page *p = job->pages;
    fl_error err;

    job->asking = NULL;
    p->rows = rows;
    p->is_last = fl_json_count(rows) / 2 < p->limit;
    if (failure || !check_order(p, &err))
        fail(job, "read", failure ? failure : &err);
    else
        run_soon(job);
}

static void read_page(fl_job *job)
{
    const page *p = job->pages;
    const char *settled_by =
        job->request && job->request->verb == FL_LIST ? job->request->settled_by : NULL;
    fl_json *read = fl_json_new_object();

    ask(job,
        fl_json_keep_if(read,
                        fl_json_set_string(read, "resource", p->table->kind->name) &&
                            fl_json_set_string(read, "from", p->from) &&
                            fl_json_add(read, "limit", fl_json_new_int((int64_t)p->limit)) &&
                            (!settled_by || fl_json_set_string(read, "settled_by", settled_by))),
        on_read);
}

/* Carrying out */

/* Adds a stretch to the list so far, and sets `*goes_on` unless that is as long as was asked for.
 */
static bool list_more(fl_job *job, bool *goes_on, fl_error *err)
{
    fl_request request = *job->request;
    fl_json *earlier = fl_json_get(job->reply, "items");

    if (job->reply)
        request.continue_token = fl_meta_string(job->reply, FL_META_continue);
    if (request.limit)
        request.limit -= job->count;

    fl_json *stretch = fl_memory_execute(job->memory, &request, err),
            *items = fl_json_get(stretch, "items");
    if (!stretch)
        return false;
    job->count += (int64_t)fl_json_count(items);
    if (earlier) {
        fl_json_each (item, items)
            fl_json_append(earlier, fl_json_detach(items, item));
        fl_json_swap_items(earlier, items);
    }
    fl_json_free(job->reply);
    job->reply = stretch;
    *goes_on = *fl_meta_string(stretch, FL_META_continue) &&
               (!request.limit || job->count < job->request->limit);
    return true;
}

static void run(fl_timer *timer)
{
    fl_job *job = FL_OWNER(timer, fl_job, timer);
    fl_memory *memory = job->memory;
    fl_error err = {0};
    bool ok, goes_on = false;

    memory->job = job;
    if (!job->request)
        ok = fl_backing_announce(memory, job->table, job->key.data, &err);
    else if (job->request->verb == FL_LIST)
        ok = list_more(job, &goes_on, &err);
    else
        ok = (job->reply = fl_memory_execute(memory, job->request, &err));
    memory->job = NULL;

    fl_json *write = job->write;
    job->write = NULL;
    if (write)
        ask(job, write, on_written);
    else if (job->pages && !job->pages->rows && (ok ? goes_on : err.status == FL_NOT_AT_HAND))
        read_page(job);
    else if (goes_on)
        run_soon(job);
    else
        finish(job, ok ? NULL : &err);
}

static fl_job *new_job(fl_memory *memory, fl_table *table)
{
    fl_job *job = table ? malloc(sizeof *job) : NULL;

    if (job) {
        *job = (fl_job){.call = {cancel}, .memory = memory, .table = table};
        fl_list_append(&memory->jobs, &job->link);
    }
    return job;
}

/* A new object's name is made now, or each try would be about another row. */
static bool name_row(fl_job *job, fl_error *err)
{
    const fl_request *request = job->request;
    fl_json *body = (fl_json *)request->body;

    if (!request->name && !fl_memory_generate_name(job->memory, body, err))
        return false;
    fl_buf_printf(&job->key, "%s%s%s", request->namespace ? request->namespace : "",
                  fl_text_given(request->namespace) ? "/" : "",
                  request->name ? request->name : fl_meta_string(body, FL_META_name));
    return true;
}

fl_call *fl_job_start(fl_memory *memory, const fl_request *request, fl_handler handler)
{
    const bool only_reads = request->verb == FL_GET || request->verb == FL_LIST;
    fl_job *job = new_job(memory, fl_table_of(memory, request->kind));

    if (!job)
        return NULL;
    job->handler = handler;
    if (only_reads)
        run_soon(job);
    if ((job->request = fl_request_copy(request)) &&
        (only_reads || (name_row(job, &(fl_error){0}) && queue_up(job))))
        return &job->call;
    free_job(job);
    return NULL;
}

void fl_job_announce(fl_memory *memory, fl_table *table, const char *key)
{
    fl_job *job = new_job(memory, table);

    if (job)
        fl_buf_puts(&job->key, key);
    if (job && job->key.size && queue_up(job))
        return;
    if (job)
        free_job(job);
    fl_memory_expire(memory, table, false);
}

void fl_jobs_free(fl_memory *memory)
{
    fl_list_drain (at, &memory->jobs)
        free_job(FL_OWNER(at, fl_job, link));
    fl_map_free(&memory->writers);
}

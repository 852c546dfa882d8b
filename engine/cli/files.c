/* Writing the files that a command of the library's has made. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli.h"

typedef struct file {
    struct file *next;
    char mode, *name, *text;
    size_t size;
} file;

typedef struct gathering {
    const char *folder;
    file *first, *last;
    bool failed;
} gathering;

static void gather(void *context, const char *text, size_t size)
{
    gathering *g = context;
    file *f = g->last;

    if (g->failed)
        return;
    if (f && !f->text) {
        if (!(g->failed = !(f->text = malloc(size + 1))))
            memcpy(f->text, text, f->size = size);
    } else if (!(g->failed = !size || !(f = calloc(1, sizeof *f)))) {
        *(g->last ? &g->last->next : &g->first) = f;
        g->last = f;
        f->mode = *text;
        if ((g->failed = asprintf(&f->name, "%s%.*s", g->folder, (int)size - 1, text + 1) < 0))
            f->name = NULL;
    }
}

static bool exists(const file *f)
{
    struct stat info;

    return lstat(f->name, &info) == 0;
}

static bool save(const file *f)
{
    for (char *slash = f->name; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(f->name, 0777);
    }
    FILE *to = fopen(f->name, f->mode == '=' ? "we" : "wxe");
    const bool written = to && fwrite(f->text, 1, f->size, to) == f->size;
    return to && fclose(to) == 0 && written;
}

static int place(const file *f)
{
    const bool is_kept = f->mode != '=' && exists(f);

    if (!is_kept && !save(f))
        return fail(EXIT_USAGE, "cannot write %s: %s", f->name, strerror(errno));
    if (f->mode != '=')
        printf("%s %s\n", is_kept ? "kept " : "wrote", f->name);
    return EXIT_DONE;
}

int write_files(finlua_engine *engine, const arguments *args, const char *extra, const char *folder)
{
    gathering g = {.folder = folder};
    int status = run_scripted(engine, args, extra, gather, &g);

    if (!status && g.failed)
        status = fail(EXIT_FAULT, "out of memory");
    for (const file *f = g.first; f && !status; f = f->next)
        if (f->mode == '!' && exists(f))
            status = fail(EXIT_USAGE, "%s is there already, so nothing was written", f->name);
    for (file *f = g.first, *next; f; f = next) {
        next = f->next;
        status = status ? status : place(f);
        free(f->name);
        free(f->text);
        free(f);
    }
    return status;
}

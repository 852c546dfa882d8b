/* The options, and reading them. Not getopt_long: it takes abbreviations, which a new option would
 * then break. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

const command *const COMMANDS[] = {
    &RUN_COMMAND,    &TRY_COMMAND,   &CHECK_COMMAND,     &NEW_COMMAND,       &EVAL_COMMAND,
    &STATUS_COMMAND, &RETRY_COMMAND, &PAUSE_COMMAND,     &RESUME_COMMAND,    &APPROVE_COMMAND,
    &RETIRE_COMMAND, &SWEEP_COMMAND, &MANIFESTS_COMMAND, &UNINSTALL_COMMAND, NULL};

const option OPTIONS[OPT_COUNT] = {
    [OPT_FILE] = {'f', "filename", "FILE",
                  "objects to create and delete: YAML, JSON, a folder of those, or -"},
    [OPT_WITH] = {0, "with", "FILE", "objects that are there too, and are not deleted"},
    [OPT_REPLY] = {0, "reply", "STATUS|FILE",
                   "answer HTTP requests with a status, or from a file of answers"},
    [OPT_LIVE] = {0, "live", NULL, "send HTTP requests, and run in real time"},
    [OPT_ATTEMPTS] = {0, "attempts", "N", "stop each key after N attempts (10)"},
    [OPT_CRASH] = {0, "crash", NULL, "run again with a crash at each request and write in turn"},
    [OPT_FORGET] = {0, "forget", "STEP",
                    "drop this step from the journal first, so that it runs again"},
    [OPT_DELETE_NAMESPACE] = {0, "delete-namespace", NULL,
                              "delete the objects' whole namespaces, all at once"},
    [OPT_NO_RIGHTS_POLICY] =
        {0, "no-rights-policy", NULL,
         "leave out the policy that keeps the Roles of -n until a deleted namespace is clean"},
    [OPT_EXECUTE] = {'e', "execute", "CODE", "run this code in place of a file"},
    [OPT_ONCE] = {0, "once", NULL, "end when nothing is left to do"},
    [OPT_TIMEOUT] = {0, "timeout", "SECONDS",
                     "end --once or --dry-run by then at the latest (300)"},
    [OPT_DRY_RUN] = {0, "dry-run", NULL, "run once, write nothing, and say what would happen"},
    [OPT_LISTEN] = {0, "listen", "[IP]:PORT", "serve /metrics, /healthz and /readyz"},
    [OPT_LEADER_ELECT] = {0, "leader-elect", NULL, "work only while holding a Lease"},
    [OPT_SHARD] = {0, "shard", "I/N", "take the objects of shard I, from 0, of N"},
    [OPT_YES] = {0, "yes", NULL, "do it, and do not only show it"},
    [OPT_DELETING] = {0, "deleting", NULL, "only objects that are being deleted"},
    [OPT_REASON] = {0, "reason", "TEXT", "why, for whoever looks later"},
    [OPT_AUDIT] = {0, "audit", "FILE",
                   "append how each cleanup ends, as JSON; - is standard output"},
    [OPT_APPROVE] = {0, "approve", NULL, "approve the objects once they are deleted"},
    [OPT_SWEEP] = {0, "sweep", NULL, "in the end, run each inventory and clean up its orphans"},
    [OPT_FROM] = {0, "from", "FILE", "take manifests or an audit in place of the inventories"},
    [OPT_IMAGE] = {0, "image", "IMAGE", "an image whose entry point is finlua"},
    [OPT_SCRIPTS_FROM] = {0, "scripts-from", "SELECTOR",
                          "also the scripts in these ConfigMaps of the engine's own namespace"},
    [OPT_HELM] = {0, "helm", "DIR", "write a Helm chart there, and print no YAML"},
    [OPT_SCRIPTS_FOR] = {0, "scripts-for", "NAME",
                         "print only a ConfigMap and its rights, for the running engine NAME"},
    [OPT_ACCOUNT_ANNOTATION] = {0, "service-account-annotation", "NAME=VALUE",
                                "annotate the ServiceAccount, as for a cloud's identity"},
    [OPT_SET_SECRET] = {0, "set-secret", "NAME=SECRET/KEY",
                        "set finlua.config.NAME from a Secret that exists"},
    [OPT_SHARDS] = {0, "shards", "N", "split the objects among N Deployments (1)"},
    [OPT_ADMISSION_POLICY] = {0, "admission-policy", NULL,
                              "also set the keys at creation, by a MutatingAdmissionPolicy"},
    [OPT_ADMISSION_API] =
        {0, "admission-api", "VERSION",
         "of that policy: v1 from Kubernetes 1.36 on (the cluster's, or v1beta1)"},
    [OPT_NAME] = {0, "name", "NAME", "of the Lease and the manifests (made from the keys)"},
    [OPT_OWN_NAMESPACE] = {0, "own-namespace", "NAME", "where the engine and its Lease are"},
    [OPT_LOG_FORMAT] = {0, "log-format", "FORMAT", "text or json (text)"},
    [OPT_OUTPUT] = {'o', "output", "FORMAT", "table or json (table)"},
    [OPT_KUBECONFIG] = {0, "kubeconfig", "FILE",
                        "in place of KUBECONFIG, ~/.kube/config or the Pod's account"},
    [OPT_CONTEXT] = {0, "context", "NAME", "in place of the current context"},
    [OPT_NAMESPACE] = {'n', "namespace", "NAME", "only this namespace (all)"},
    [OPT_ALL_NAMESPACES] = {'A', "all-namespaces", NULL, "every namespace, which is the default"},
    [OPT_WATCH] = {'w', "watch", NULL, "keep showing it, until the named objects are gone"},
    [OPT_QPS] = {0, "qps", "N", "at most N requests a second to the API server (no limit)"},
    [OPT_BURST] = {0, "burst", "N", "requests that may go at once under --qps (the same N)"},
    [OPT_SET] = {0, "set", "NAME=VALUE", "set finlua.config.NAME"},
    [OPT_SET_FILE] = {0, "set-file", "NAME=FILE", "the same from a file, and masked in logs"},
    [OPT_ALLOW_HOST] = {0, "allow-host", "HOST",
                        "let scripts reach only HOST, HOST:PORT or *.DOMAIN (any)"},
    [OPT_SCRIPT_MEMORY] = {0, "script-memory", "MIB", "memory for each script (64)"},
    [OPT_SCRIPT_CPU] = {0, "script-cpu", "SECONDS", "CPU for each attempt (5)"},
    [OPT_ATTEMPT_TIMEOUT] = {0, "attempt-timeout", "SECONDS",
                             "time for each attempt, unless its key sets a timeout (60)"},
    [OPT_LOG_LEVEL] = {0, "log-level", "LEVEL", "debug, info, warn or error (info)"},
    [OPT_HELP] = {'h', "help", NULL, "show this"},
};

bool takes(const command *self, option_id id)
{
    return self->options >> id & 1;
}

const char *help_of(const command *self, option_id id)
{
    for (const struct help *help = self->helps; help && help->text; help++)
        if (help->id == id)
            return help->text;
    return OPTIONS[id].help;
}

void print_help(const command *self)
{
    char left[64];

    printf("Usage: finlua %s %s [OPTION...]\n\n%s\n\n", self->name, self->operands,
           self->description);
    for (option_id id = 0; id < OPT_COUNT; id++) {
        if (!takes(self, id))
            continue;
        snprintf(left, sizeof left, "--%s %s", OPTIONS[id].name,
                 OPTIONS[id].value ? OPTIONS[id].value : "");
        if (OPTIONS[id].letter)
            printf("  -%c, %-26s %s\n", OPTIONS[id].letter, left, help_of(self, id));
        else if (strlen(left) > 26)
            printf("      %s\n%33s%s\n", left, "", help_of(self, id));
        else
            printf("      %-26s %s\n", left, help_of(self, id));
    }
}

/* Finds the option that `word` starts with, and any value attached to it. */
static option_id identify(const command *self, const char *word, const char **attached)
{
    const bool is_long = word[1] == '-';
    const size_t size = is_long ? strcspn(word + 2, "=") : 0;
    const char *rest = word + 2 + size;

    *attached = *rest ? rest + (*rest == '=') : NULL;
    for (option_id id = 0; id < OPT_COUNT; id++)
        if (takes(self, id) && (is_long ? strlen(OPTIONS[id].name) == size &&
                                              !strncmp(OPTIONS[id].name, word + 2, size)
                                        : OPTIONS[id].letter == word[1]))
            return id;
    return OPT_COUNT;
}

int parse_arguments(arguments *args, int argc, char **argv)
{
    const command *self = args->command;
    bool only_operands = false;

    if (!(args->list = calloc((size_t)argc + 1, sizeof *args->list)))
        return fail(EXIT_FAULT, "out of memory");
    for (int i = 0; i < argc; i++) {
        const char *word = argv[i], *value = word;
        option_id id = OPT_OPERAND;

        if (!only_operands && strcmp(word, "--") == 0) {
            only_operands = true;
            continue;
        }
        if (!only_operands && word[0] == '-' && word[1]) {
            if ((id = identify(self, word, &value)) == OPT_COUNT)
                return fail(EXIT_USAGE, "unknown option %.*s; see finlua %s --help",
                            (int)strcspn(word, "="), word, self->name);
            if (!OPTIONS[id].value && value)
                return fail(EXIT_USAGE, "--%s takes no value", OPTIONS[id].name);
            if (OPTIONS[id].value && !value && ++i < argc)
                value = argv[i];

            /* An unset shell variable must not quietly choose another cluster or namespace. */
            if (OPTIONS[id].value && (!value || !*value))
                return fail(EXIT_USAGE, "--%s needs a value: %s", OPTIONS[id].name,
                            OPTIONS[id].value);
        }
        args->list[args->count++] = (argument){id, value ? value : ""};
    }
    if (value_of(args, OPT_ALL_NAMESPACES) && value_of(args, OPT_NAMESPACE))
        return fail(EXIT_USAGE, "give -A or -n, and not both");
    return EXIT_DONE;
}

const char *value_of(const arguments *args, option_id id)
{
    for (size_t i = args->count; i-- > 0;)
        if (args->list[i].id == id)
            return args->list[i].value;
    return NULL;
}

size_t count_of(const arguments *args, option_id id)
{
    size_t count = 0;

    for (size_t i = 0; i < args->count; i++)
        count += args->list[i].id == id;
    return count;
}

int number_of(const arguments *args, option_id id, bool whole, double most, double *out)
{
    const char *text = value_of(args, id);
    char *end;

    if (!text)
        return EXIT_DONE;
    *out = strtod(text, &end);
    if (*end || !(*out > 0 && *out <= most) || (whole && *out != floor(*out)))
        return fail(EXIT_USAGE, "--%s must be a %snumber above 0 and at most %.0f, not \"%s\"",
                    OPTIONS[id].name, whole ? "whole " : "", most, text);
    return EXIT_DONE;
}

int choice_of(const arguments *args, option_id id, const char *const *choices, int *out)
{
    const char *text = value_of(args, id), *help = help_of(args->command, id);

    if (!text)
        return EXIT_DONE;
    for (*out = 0; choices[*out]; ++*out)
        if (strcmp(choices[*out], text) == 0)
            return EXIT_DONE;
    return fail(EXIT_USAGE, "--%s must be %.*s, not \"%s\"", OPTIONS[id].name,
                (int)strcspn(help, "(") - 1, help, text);
}

int format_of(const arguments *args, finlua_format *format)
{
    static const char *const formats[] = {"json", "table", NULL};
    int choice = FINLUA_FORMAT_TABLE;
    const int status = choice_of(args, OPT_OUTPUT, formats, &choice);

    *format = choice ? FINLUA_FORMAT_TABLE : FINLUA_FORMAT_JSON;
    return status;
}

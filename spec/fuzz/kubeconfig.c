/* A kubeconfig, as far as the headers of a request. Nothing is run and nothing is sent. */
#include <stdio.h>
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "kube/access.h"
#include "kube/profile.h"

/* Whatever file the input names, the one that is read is the input. */
static void confine(fl_json *profile, const char *path)
{
    static const char *const keys[] = {"certificate-authority", "client-certificate", "client-key",
                                       "tokenFile"};

    fl_json_each (entry, profile)
        for (size_t i = 0; i < FL_COUNT(keys); i++)
            if (*fl_json_get_string(entry, keys[i]))
                REQUIRE(fl_json_set_string(entry, keys[i], path));
}

static void check_access(const fl_access *access)
{
    const bool is_plain = fl_text_starts(access->server, "http://");
    char *headers = strdup(fl_buf_text(&access->headers));

    REQUIRE(is_plain || fl_text_starts(access->server, "https://"));
    REQUIRE(!strpbrk(access->server, "?#"));
    REQUIRE(!strpbrk(fl_buf_text(&access->token), "\r\n"));
    REQUIRE(!is_plain || (!access->token.size && !access->key.size && !fl_access_plugin(access)));
    REQUIRE(!access->certificate.size == !access->key.size);

    const char *host = strstr(access->shown, "://") + 3;
    REQUIRE(!memchr(host, '@', strcspn(host, "/")));

    for (char *rest = headers; *rest;) {
        const char *line = fuzz_line(&rest);

        REQUIRE(fl_text_starts(line + strspn(line, FL_ALNUM "-._~%"), ": ") && !strchr(line, '\r'));
        REQUIRE(fl_text_starts(line, "Accept-Encoding: ") ||
                (!is_plain && (fl_text_starts(line, "Impersonate-") ||
                               fl_text_starts(line, "Authorization: Basic "))));
    }
    free(headers);
}

void fuzz_kubeconfig(const char *bytes, size_t size)
{
    char path[] = P_tmpdir "/finlua-fuzz-XXXXXX";
    const int file = mkstemp(path);
    fl_access access = {0};
    fl_error err;

    REQUIRE(file >= 0 && write(file, bytes, size) == (ssize_t)size && close(file) == 0);
    fl_json *profile = fl_profile_find(path, NULL, &err);
    confine(profile, path);
    const bool ok = profile && fl_access_init(&access, profile, 0, &err);
    const bool changed = ok && fl_access_refresh(&access, 0, true);
    unlink(path);

    REQUIRE(profile || fl_text_starts(err.message, path));
    REQUIRE(ok ? !changed : err.status == FINLUA_ERR_INPUT);
    if (ok)
        check_access(&access);
    fl_access_free(&access);
}

#include "io/authorities.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"

/* libcurl knows only the path of the distribution that built it, and may be carried to another. */
const char *fl_system_authorities(void)
{
    const char *named = getenv("SSL_CERT_FILE");
    const char *const usual[] = {
        curl_version_info(CURLVERSION_NOW)->cainfo,
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora, RHEL, Amazon Linux */
        "/etc/pki/tls/certs/ca-bundle.crt",                  /* their older name */
        "/etc/ssl/ca-bundle.pem",                            /* SUSE */
        "/etc/ssl/cert.pem"};

    if (fl_text_given(named))
        return named;
    for (size_t i = 0; i < FL_COUNT(usual); i++)
        if (usual[i] && access(usual[i], F_OK) == 0)
            return usual[i];
    return NULL;
}

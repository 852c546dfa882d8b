#include "base/crypto.h"

#include <limits.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>

enum { LONGEST_SIGNATURE = 16384 / 8 };

/* An error left on OpenSSL's queue would be blamed on this thread's next TLS call. */
static bool conclude(fl_buf *out, bool ok, const void *result, size_t size, const char *problem,
                     fl_error *err)
{
    ERR_clear_error();
    if (!ok)
        return fl_bad_input(err, "%s", problem);
    fl_buf_add(out, result, size);
    return !out->failed || fl_no_memory(err);
}

bool fl_digest(fl_buf *out, const char *algorithm, const char *bytes, size_t size, fl_error *err)
{
    const EVP_MD *type = EVP_get_digestbyname(algorithm);
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    const bool ok = type && EVP_Digest(bytes, size, digest, &length, type, NULL);

    return conclude(out, ok, digest, length, "OpenSSL lacks this digest", err);
}

bool fl_hmac_sha256(fl_buf *out, const char *key, size_t key_size, const char *bytes, size_t size,
                    fl_error *err)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    const bool ok =
        key_size <= INT_MAX &&
        HMAC(EVP_sha256(), key, (int)key_size, (const unsigned char *)bytes, size, digest, &length);

    return conclude(out, ok, digest, length, "OpenSSL refuses this HMAC key", err);
}

bool fl_rsa_sign(fl_buf *out, const char *key, size_t key_size, const char *bytes, size_t size,
                 fl_error *err)
{
    BIO *text = key_size <= INT_MAX ? BIO_new_mem_buf(key, (int)key_size) : NULL;

    /* Without a password, OpenSSL would ask on the terminal. */
    EVP_PKEY *private_key = text ? PEM_read_bio_PrivateKey(text, NULL, NULL, "") : NULL;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    unsigned char signature[LONGEST_SIGNATURE];
    size_t length = sizeof signature;
    const bool ok =
        private_key && context && EVP_PKEY_base_id(private_key) == EVP_PKEY_RSA &&
        EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, private_key) == 1 &&
        EVP_DigestSign(context, signature, &length, (const unsigned char *)bytes, size) == 1;

    EVP_MD_CTX_free(context);
    EVP_PKEY_free(private_key);
    BIO_free(text);
    return conclude(out, ok, signature, length,
                    "the key is not an RSA private key in PEM, without a password", err);
}

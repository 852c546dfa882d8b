/* Digests and signatures, by OpenSSL. Each appends raw bytes. */
#ifndef FL_BASE_CRYPTO_H
#define FL_BASE_CRYPTO_H

#include "base/buf.h"

/* `algorithm` is such as "SHA256". */
bool fl_digest(fl_buf *out, const char *algorithm, const char *bytes, size_t size, fl_error *err);

bool fl_hmac_sha256(fl_buf *out, const char *key, size_t key_size, const char *bytes, size_t size,
                    fl_error *err);

/* RSASSA-PKCS1-v1_5 with SHA-256. The key is PEM: PKCS #1 or PKCS #8, with no password. */
bool fl_rsa_sign(fl_buf *out, const char *key, size_t key_size, const char *bytes, size_t size,
                 fl_error *err);

#endif

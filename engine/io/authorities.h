/* Where this machine keeps the CAs that it trusts. */
#ifndef FL_IO_AUTHORITIES_H
#define FL_IO_AUTHORITIES_H

/* The path of their file: SSL_CERT_FILE, or else the distribution's. NULL if there is none. */
const char *fl_system_authorities(void);

#endif

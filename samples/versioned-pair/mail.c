int tls_level(void);
int mail_send(const char *to) { return tls_level() + *to; }

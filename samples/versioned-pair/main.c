int tls_level(void), mail_send(const char *);
int main(void) { return tls_level() + mail_send(0); }

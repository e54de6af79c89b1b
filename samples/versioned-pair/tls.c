int tls_level(void) { return V; }

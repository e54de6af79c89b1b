void rpc_restart(void);
int main(void) { rpc_restart(); }

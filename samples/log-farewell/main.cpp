void log_line(const char *);
struct Session { ~Session() { log_line("bye"); } } session;
int main() { log_line("hello"); }

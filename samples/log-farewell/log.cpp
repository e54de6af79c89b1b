#include <cstdio>

struct Sink { virtual void put(const char *) = 0; virtual ~Sink() {} };
struct Console : Sink { void put(const char *s) override { puts(s); } };
static Sink &sink() { static Console console; return console; }
void log_line(const char *s) { sink().put(s); }

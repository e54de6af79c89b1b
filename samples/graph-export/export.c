#include <unistd.h>

int export_publish(void) { return link("graph.tmp", "graph.out") == 0; }

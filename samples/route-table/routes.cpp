#include <unistd.h>

static struct Table {
    int *costs = new int[16]();

    ~Table() {
        delete[] costs;
        *(int *volatile *)&costs = nullptr;
        usleep(300000);
    }
} table;

extern "C" int route_cost(int hop) {
    return table.costs[hop];
}

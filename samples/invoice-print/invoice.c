#include <stdio.h>

struct tax {
    long region, code, percent;
};

long invoice_total(long price, long count, long discount, struct tax *tax) {
    printf("%ld items\n", count);
    return (price * count - discount) * tax->percent;
}

#include <stddef.h>
long invoice_total(long price, long count, long discount, void *tax);

int main(void) {
    return invoice_total(5, 2, 1, NULL) > 0;
}

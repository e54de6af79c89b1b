#include <stdlib.h>

__attribute__((constructor)) static void use_utc(void) {
    putenv("TZ=UTC");
}

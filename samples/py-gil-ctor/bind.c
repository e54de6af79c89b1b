#include <unistd.h>

int PyGILState_Ensure(void);
void PyGILState_Release(int);
__attribute__((constructor)) static void bind_start(void) { usleep(500000); PyGILState_Release(PyGILState_Ensure()); }

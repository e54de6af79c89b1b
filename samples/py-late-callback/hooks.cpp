extern "C" { void *PyDict_New(); void Py_DecRef(void *); }
struct Hooks {
    void *table = nullptr;
    ~Hooks() { Py_DecRef(table); }
} hooks;
extern "C" void hooks_init() { hooks.table = PyDict_New(); }

#include <Python.h>
#include <stdexcept>
#include <string>

static PyObject *section(PyObject *, PyObject *name) {
    throw std::runtime_error(std::string("no such section: ") + PyUnicode_AsUTF8(name));
}

static PyMethodDef methods[] = {{"section", section, METH_O}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "settings", nullptr, -1, methods};

PyMODINIT_FUNC PyInit_settings() {
    return PyModule_Create(&definition);
}

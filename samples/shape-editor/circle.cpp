#include "shape.h"

struct Circle : Shape {
    double area() const override { return 3.14; }
};

extern "C" Shape *make_shape() {
    return new Circle;
}

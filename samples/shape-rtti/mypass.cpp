struct Pass { virtual ~Pass(); };
struct Mine : Pass {};
Pass *make() { return new Mine; }

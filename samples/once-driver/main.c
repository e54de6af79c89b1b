int driver_get(void);
int main(void) { return driver_get(); }

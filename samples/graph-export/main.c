int export_publish(void);
int main(void) { export_publish(); return 0; }

int step_count();
int main() { return step_count(); }

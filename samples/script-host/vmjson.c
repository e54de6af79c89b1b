void vm_push(int value);

void json_open(void) {
    vm_push(1);
}

void vm_push(int value) {}

void keep_max(int *in, int *out, int *count, void *type) {
    if (*in > *out)
        *out = *in;
}

int tree_depth(int node) {
    return node == 0 ? 0 : 1 + tree_depth(node | 1);
}

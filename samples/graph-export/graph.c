struct node { struct node *next; };
void link(struct node *a, struct node *b) { a->next = b; }

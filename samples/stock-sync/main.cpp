int feed_depth();

int main() {
    return feed_depth();
}

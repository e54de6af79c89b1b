struct Parser {
    Parser();
    int *depth;
};

Parser::Parser() : depth(new int(0)) {}

int feed_depth() {
    Parser parser;
    return *parser.depth;
}

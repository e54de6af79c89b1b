struct Parser {
    Parser();
    long column;
};

Parser::Parser() : column(1) {}

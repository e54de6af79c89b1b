struct Reader {
    const char *text = "iges";
    virtual int first() { return text[0]; }
};
int iges_first() { return (new Reader)->first(); }

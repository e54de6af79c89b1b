struct Reader {
    long records = 12, errors = 0;
    virtual int count() { return records; }
    virtual int failed() { return errors; }
};
int step_count() { return (new Reader)->failed(); }

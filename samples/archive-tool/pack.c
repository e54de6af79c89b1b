void pack_file(void) {}
#ifdef STREAMS
void pack_stream(void) {}
#endif

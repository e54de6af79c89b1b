void *api_entry();
void *cached = api_entry();

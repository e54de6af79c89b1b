struct Pass { virtual ~Pass(); };
Pass::~Pass() {}

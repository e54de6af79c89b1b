void poller_start(void);

void sensor_open(void) {
    poller_start();
}

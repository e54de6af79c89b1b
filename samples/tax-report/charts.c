void canvas_open(void);

void chart_draw(void) {
    canvas_open();
}

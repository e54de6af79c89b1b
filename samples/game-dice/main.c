int dice_roll(void);
int main(void) { return dice_roll() < 1; }

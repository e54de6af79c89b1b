struct cell {
    long id, volume;
};

long cell_volume(struct cell *cell) {
    return cell->volume;
}

int score(int hits) {
    return hits * 3;
}

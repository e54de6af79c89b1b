int glyph_widths[128] = {7};

int exif_version = 2;

"""From the table to pixels: decoding, banners, crops, masks and pictures."""

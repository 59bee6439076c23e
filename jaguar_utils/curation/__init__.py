"""From the table and the pixels to a better table: flanks, encounters, duplicates and splits."""

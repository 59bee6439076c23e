"""One converter for each program's files. `manifest.reading` lists them."""

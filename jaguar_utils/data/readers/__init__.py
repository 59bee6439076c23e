"""One module for each file format. `read_data` chooses among them."""

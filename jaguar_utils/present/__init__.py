"""Everything that is put into words or drawn: sentences, figures, tables, pages and the report."""

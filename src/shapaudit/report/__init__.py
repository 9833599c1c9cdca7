"""Plain tables, sentences and figures as HTML, Excel and JSON."""

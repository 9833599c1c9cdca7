"""Files in and out: layout, cells, notation, Parquet and atomic writing."""

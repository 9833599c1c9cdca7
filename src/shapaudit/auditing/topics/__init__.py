"""What the pack says: a module for each topic, with its sentences, tables and section."""

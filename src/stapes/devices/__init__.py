"""Device selection: which engine runs a model, and on which CPU or GPU."""

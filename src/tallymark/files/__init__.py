"""Tables in files, as people save them: read in batches, and written atomically."""

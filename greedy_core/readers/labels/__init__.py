"""Labels that come apart from their rows: in a file, or as the names of folders."""

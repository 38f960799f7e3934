"""Tables: their files, their headers and their cells."""

"""Users' containers and files, checked once and turned into arrays."""

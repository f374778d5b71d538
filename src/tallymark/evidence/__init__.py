"""Values as they were written, counted into tables that add, and interpreted once on the sum."""

"""Numbers to text, HTML and data frames."""

"""report.html: one self-contained page that beats on a screen and prints on one sheet."""

"""One family of layers to a file. The search imports each file that it finds here."""

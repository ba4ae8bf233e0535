"""What surrounds a program's calls: a module, autocast, the compiler's settings and the Python between them."""

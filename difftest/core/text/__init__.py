"""Values as text and back: source code, literals, names, and users' text made safe to print."""

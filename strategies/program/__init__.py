"""How a program of several calls is drawn."""

"""How one tensor is drawn: its sizes, its layout and its values."""

"""What each command does. `config`, `options` and `streams` need no torch, so `cli` imports them at once."""

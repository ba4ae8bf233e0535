"""What each command of the command line does. All but `config` and `options` need torch."""

"""What each command of the command line does. Imported only once one runs, since they need torch."""

"""The data types that every other part shares. Imports nothing else of the project."""

"""The campaign folder, stored findings, and their formats."""

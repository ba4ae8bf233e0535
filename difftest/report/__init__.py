"""A campaign's results for people and for CI: the terminal, JSON, HTML, JUnit, Markdown and the ledger."""

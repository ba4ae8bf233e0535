"""What people read: the terminal, reports, reproducers and issue drafts."""

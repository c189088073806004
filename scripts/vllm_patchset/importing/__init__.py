"""`import`: adding diffs, mailboxes and commits from outside to a series."""

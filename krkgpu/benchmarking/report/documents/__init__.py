"""What each kind of report holds, and in what order."""

"""What people read: the account of a run, the status, and exports."""

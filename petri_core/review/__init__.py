"""Where a person's time is best spent: joins, likely wrong labels, drift and the review queue."""

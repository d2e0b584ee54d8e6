"""The bucket, the database and the locks: all that workers share."""

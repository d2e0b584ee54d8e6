"""`make bench`: each cost beside what it is to be held against, in one run."""

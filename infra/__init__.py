"""Running a whole lab: the images, and the same services as native processes."""

"""One file an architecture, the models by name, and the bundle that stores one."""

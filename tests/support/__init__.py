"""What the tests stand on: real servers, drawn photos, and a lab to play with."""

"""`make bench`: each stage, timed beside a plain way of doing the same. docs/speed.md has the method."""

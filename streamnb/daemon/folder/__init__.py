"""Jobs that write to sinks and keep their state in a folder, or keep none."""

"""The run that users hold, and the calls that make one."""

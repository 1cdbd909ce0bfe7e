"""The one pipeline that every job runs, and the public functions."""

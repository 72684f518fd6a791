"""What `stapes doctor`, `bench` and `inspect` find out, as plain data."""

"""The benchmark's rows. Each module here has ROWS: names, and functions from a Bench to Rows."""

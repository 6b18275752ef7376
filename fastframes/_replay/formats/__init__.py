"""Files and packets. docs/file-format.md has their layout."""

"""What reads return, and how other libraries get to know it."""

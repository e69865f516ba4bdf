"""From users' tables and labels to checked arrays and bins."""

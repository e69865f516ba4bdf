"""The tree builder: g and h in, a tree out. It knows no loss."""

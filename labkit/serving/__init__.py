"""A request in, a reply and its usage out."""

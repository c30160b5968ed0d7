"""A loaded model that admits requests and follows each to its end, with no transport."""

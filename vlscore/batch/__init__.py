"""One request asked of many files or pages, in a run that can be killed and resumed."""

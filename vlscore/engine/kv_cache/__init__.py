"""Keys and values in counted pages, and the two caches that outlive a request."""

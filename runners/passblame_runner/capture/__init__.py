"""One front for each compiler: the hooks that turn its work into launch records."""

"""Every setting, and the experiment files that state them."""

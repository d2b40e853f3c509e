"""One idea per file. `conf/method` combines them; no other part of the package imports them."""

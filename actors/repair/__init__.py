"""Making salvaged rows agree with each other, so that every actor can go on from them."""

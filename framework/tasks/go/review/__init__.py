"""`moyo review`: a network's opinion of games, as pages, SGF or JSON."""

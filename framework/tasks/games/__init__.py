"""What all games share: their jobs, players, engines and matches. A game adds to it through its `Kind`."""

"""What chess adds to the parts that all games share: UCI, and PGN files of matches."""

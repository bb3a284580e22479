"""Where to draw next and how much to stake. No choice made here can make a bound false."""

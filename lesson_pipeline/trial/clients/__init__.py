"""The agents that a trial can run, with nobody at the terminal."""

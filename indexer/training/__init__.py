"""From labelled pictures to registered classes."""

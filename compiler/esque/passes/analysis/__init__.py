"""What passes ask about loop form. Nothing here changes code."""

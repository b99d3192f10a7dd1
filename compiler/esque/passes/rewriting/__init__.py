"""What passes are built from: their base class, and ways to cut up a loop."""

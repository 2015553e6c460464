"""What a training gives back: its results, its folder and its report."""

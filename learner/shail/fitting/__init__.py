"""What the demonstrations alone give: the likelihood, cloning and the floor."""

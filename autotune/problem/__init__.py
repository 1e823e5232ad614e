"""What can be tuned: parameters, restrictions, launches and arguments."""

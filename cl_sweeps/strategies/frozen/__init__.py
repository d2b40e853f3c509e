"""Classifiers on a frozen encoder's features, fitted in closed form from running statistics."""

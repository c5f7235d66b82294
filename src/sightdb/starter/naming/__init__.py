"""Fits what the package ships for the naming stage, on tuning photos only."""

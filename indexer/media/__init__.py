"""Reads users' photos and videos, from this machine or from a URL."""

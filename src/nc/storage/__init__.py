"""Atomic files, locks, validated settings and the tensor container."""

"""Pandera schemas: the single definition of every table."""

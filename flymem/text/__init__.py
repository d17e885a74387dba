"""Strings in, facts about them out: terms, pieces, dates, traits and what a question asks for."""

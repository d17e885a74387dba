"""Thin adapters over `Memory`: tool calling, MCP, LangGraph, importers and context export."""

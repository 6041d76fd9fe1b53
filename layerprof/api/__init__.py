"""The functions that users call. They combine planning, measuring, analysis and rendering."""

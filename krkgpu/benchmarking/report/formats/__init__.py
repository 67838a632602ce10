"""A report as text, Markdown, LaTeX or HTML."""

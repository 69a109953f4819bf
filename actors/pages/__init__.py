"""Projects of Markdown pages that keep every version."""

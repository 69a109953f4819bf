"""zpm's tools and projects, on perdure's knowledge bases.

May import `mcp` and the layers below it.
"""

"""zpm's tools, command line and projects, on perdure's knowledge bases."""

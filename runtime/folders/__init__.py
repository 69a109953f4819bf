"""A project's pages as a folder of files: `perdure pages export` and `import`."""

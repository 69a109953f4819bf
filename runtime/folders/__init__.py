"""A project's pages as a folder of files: `perdure pages export` and `import`.

May import `api` and the layers below it.
"""

"""The course on a static host: pages to read, and JupyterLite to work in."""

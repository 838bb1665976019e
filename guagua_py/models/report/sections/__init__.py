"""Each Jinja file here is a section of the report."""

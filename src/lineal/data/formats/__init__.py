"""The formats of files other than delimited text and workbooks, and how each is recognised."""

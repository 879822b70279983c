"""The one reader of data for all commands: arrays, tables, folders of images and lines of text.

Start at `reading.read_data`. Nothing is imported here, so that `options` costs --help no time.
"""

"""The summary and the HTML report of an audit."""

"""From the state of any release to today's. Nothing outside this folder knows an earlier layout."""

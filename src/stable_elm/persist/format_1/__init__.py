"""Files and pickles of the first release."""

"""Find and fetch new input from the inbox, databases and object stores."""

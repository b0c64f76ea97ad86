"""What any part may need: checks of arguments, warnings, files, threads, memory and progress."""

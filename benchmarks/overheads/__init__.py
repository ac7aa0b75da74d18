"""What a user pays besides the arithmetic: imports, memory, compiling and drawing."""

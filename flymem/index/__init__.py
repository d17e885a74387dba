"""One namespace in RAM: its codes, keywords and timeline."""

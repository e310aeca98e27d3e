tandem_room(sampling PUBLIC tandem_kernels tandem_text PRIVATE xgrammar)

tandem_room(sampling PUBLIC tandem_kernels)

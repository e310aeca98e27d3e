tandem_room(ring PUBLIC tandem_cluster PRIVATE PkgConfig::mpi)
target_compile_definitions(tandem_ring PRIVATE OMPI_SKIP_MPICXX)

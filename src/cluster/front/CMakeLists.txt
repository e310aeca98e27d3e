tandem_room(front PUBLIC tandem_cluster PRIVATE ${CMAKE_DL_LIBS})

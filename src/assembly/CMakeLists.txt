tandem_room(assembly PUBLIC tandem_draft tandem_cuda)

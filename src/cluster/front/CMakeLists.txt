tandem_room(front PUBLIC tandem_cluster PRIVATE tandem_rpc)

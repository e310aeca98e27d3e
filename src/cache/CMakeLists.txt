tandem_room(cache PUBLIC tandem_ops)

tandem_room(model PUBLIC tandem_cache tandem_checkpoint tandem_ops)

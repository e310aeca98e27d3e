tandem_room(sampling PUBLIC tandem_grammar tandem_ops)

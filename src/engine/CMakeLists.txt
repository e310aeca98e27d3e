tandem_room(engine PUBLIC tandem_model tandem_sampling)

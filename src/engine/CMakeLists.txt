tandem_room(engine PUBLIC tandem_draft tandem_sampling)

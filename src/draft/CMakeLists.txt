tandem_room(draft PUBLIC tandem_engine)

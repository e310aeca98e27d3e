tandem_room(ops PUBLIC tandem_base)
tandem_numeric_settings(tandem_ops)

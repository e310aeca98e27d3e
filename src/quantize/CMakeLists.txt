tandem_room(quantize PUBLIC tandem_model tandem_cpu)

tandem_helper(launch tandem_base)

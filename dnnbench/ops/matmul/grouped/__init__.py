"""--grouped: consecutive rows of src meet the weights of one expert, as in a mixture of experts."""

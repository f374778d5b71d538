"""Tables, files, joins and models that are run, each as batches, and the one loop over them."""

"""Examples in, models out: closed-form training, the latent SVM, and bootstrapping without boxes."""

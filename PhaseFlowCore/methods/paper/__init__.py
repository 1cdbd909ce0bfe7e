"""The published method: a latent flow that moves each slice within its own plane."""

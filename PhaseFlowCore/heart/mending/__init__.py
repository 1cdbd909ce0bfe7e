"""Find a cine's bad images, put right what real images can, and bring a cine without an ECG into step."""

"""What every network shares: settings, devices and weight files."""

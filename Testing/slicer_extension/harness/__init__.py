"""Slicer without its application: the real MRML core and real Qt, with stand-ins for what slicer-core lacks."""

import os

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

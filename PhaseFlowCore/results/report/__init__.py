"""report.html: one self-contained page for the patient, which prints on one sheet. No torch."""
